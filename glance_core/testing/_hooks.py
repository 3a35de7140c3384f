"""The contract of a `glance_core.hooks` plugin: its vetoes, its listeners and its periodic jobs."""

# Fixtures that authors have no use for are private.
# ruff: noqa: PT019

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pytest

from glance_core.errors import Conflict, GlanceError, Unavailable
from glance_core.model.caller import Caller
from glance_core.ports import AnsweredRequest, Periodic
from glance_core.runtime.context import Factory
from glance_core.service import Glance
from glance_core.testing._service import Plugins, Sections
from glance_core.testing._shared import Contract, assert_fit_for_users


class HookContract(Contract):
    """Supply the fixture `factory`, which is what the entry point names.

    The suite runs it in a whole service. Override `config` with its options, and `plugins` with the other plugins
    that it needs; both are as for `make_glance_service`.
    """

    @pytest.fixture
    def config(self) -> Sections:
        return {}

    @pytest.fixture
    def plugins(self) -> Plugins:
        return {}

    @pytest.fixture
    def _service(
        self, make_glance_service: Callable[..., Glance], factory: Factory, config: Sections, plugins: Plugins
    ) -> Glance:
        hooks: Mapping[str, Factory] = {**plugins.get("hooks", {}), "contract": factory}
        return make_glance_service(config, **{**plugins, "hooks": hooks})

    @pytest.fixture
    def _jobs(self, _service: Glance, factory: Factory) -> list[Periodic]:
        own = getattr(factory(_service.context), "periodic_jobs", None)
        if not (jobs := list(own() or ()) if own else []):
            pytest.skip("the plugin has no periodic job")
        return jobs

    def test_its_vetoes_refuse_only_on_purpose(self, _service: Glance, caller: Caller, secrets: list[str]) -> None:
        for error in _refusals_in_an_images_life(_service, caller):
            is_ours = isinstance(error, Unavailable) and str(error).startswith(("A plugin failed", "A plugin's"))
            assert not is_ours, f"a veto must return nothing, and raise only the errors of glance_core.errors: {error}"
            assert_fit_for_users(error, secrets)

    def test_its_listeners_take_whatever_they_are_told(
        self, _service: Glance, caller: Caller, caplog: pytest.LogCaptureFixture
    ) -> None:
        tell = _service._assembly.hooks.tell
        with caplog.at_level(logging.ERROR):
            _refusals_in_an_images_life(_service, caller)
            _service.acting_as(caller).announce("other.thing", {"of": "another plugin"})
            request = AnsweredRequest(method="GET", path="/x", route=None, status=404, seconds=0)
            _service.monitor.report_serving(None, 1)
            _service.report_request(request)
            _service.monitor.report_serving(None, -1)
            _service.monitor.report_request_end(request)
            tell("on_store_call", store="main", operation="open", seconds=60.0, size=0, error=OSError())
            tell("on_recovery", work="task", image_id=None, error=None)
        assert not [line for line in caplog.messages if " failed in on_" in line]

    def test_its_jobs_can_be_repeated(self, _service: Glance, _jobs: list[Periodic], caller: Caller) -> None:
        _refusals_in_an_images_life(_service, caller, deletes=False)
        for job in [*_jobs, *_jobs]:
            _service.jobs.run(job.name)

    def test_its_jobs_end_when_they_are_told_to(self, _service: Glance, _jobs: list[Periodic], caller: Caller) -> None:
        _refusals_in_an_images_life(_service, caller, deletes=False)
        told = threading.Event()

        def checkpoint() -> None:
            told.set()
            raise _Stopped("The service was shut down.")

        for job in _jobs:
            told.clear()
            with suppress(_Stopped):
                job.run(_service, checkpoint)
                assert not told.is_set(), f"job {job.name} swallowed the error of `checkpoint`"


class _Stopped(Conflict):
    pass


def _refusals_in_an_images_life(glance: Glance, caller: Caller, *, deletes: bool = True) -> list[GlanceError]:
    """Take an image with no name, tags or properties through each step, and return the errors that came."""
    session, errors = glance.acting_as(caller), []

    def attempt(step: Callable[..., object], *arguments: object, **options: object) -> Any:
        try:
            return step(*arguments, **options)
        except GlanceError as error:
            errors.append(error)
            return None

    if image := attempt(session.images.create, disk_format="raw", container_format="bare"):
        attempt(session.images.upload, image, iter([b"data of no declared size"]))
        attempt(lambda: session.images.download(image).close())
        attempt(session.images.update, image, name="contract", properties={"os_distro": "debian"})
        attempt(session.images.add_tag, image, "tag")
        attempt(session.members.add, image, "another")
        attempt(session.images.deactivate, image)
        if deletes:
            attempt(session.images.delete, image)
    return errors
