from typing import ClassVar

import pytest

from glance_core.errors import Forbidden, GlanceError
from glance_core.ports import Periodic, hookimpl
from glance_core.testing import HookContract


class Housekeeper:
    def __init__(self, flaw):
        self.flaw = flaw

    @hookimpl
    def check_upload(self, size):
        if self.flaw == "expects a size":
            assert size < 100

    @hookimpl
    def check_delete(self, image):
        if self.flaw == "answers False":
            return False
        raise Forbidden("" if self.flaw == "gives no reason" else "Nothing is deleted here.")

    @hookimpl
    def on_event(self, event):
        if self.flaw == "expects an image":
            assert event.subject.status

    @hookimpl
    def on_request(self, request):
        if self.flaw == "expects a caller":
            assert request.caller.project_id

    @hookimpl
    def periodic_jobs(self):
        return [Periodic("housekeeping", every=60, run=self.run)]

    def run(self, glance, checkpoint):
        try:
            checkpoint()
        except GlanceError:
            if self.flaw != "swallows a stop":
                raise
        if self.flaw == "runs only once":
            glance.as_admin().images.create(id="0b1ad4f2-6a3e-4c57-9d18-52c7f0e9a6b4")


class TestHooks(HookContract):
    FLAWS: ClassVar = {
        "test_its_vetoes_refuse_only_on_purpose": ["expects a size", "answers False", "gives no reason"],
        "test_its_listeners_take_whatever_they_are_told": ["expects an image", "expects a caller"],
        "test_its_jobs_can_be_repeated": ["runs only once"],
        "test_its_jobs_end_when_they_are_told_to": ["swallows a stop"],
    }

    @pytest.fixture
    def factory(self, flaw):
        return lambda context: Housekeeper(flaw)
