"""A delete veto: nobody deletes a held image, and the tag API is no way around the hold's rule."""

from site_hold import HOLD, RULE

from glance_core import Glance
from glance_core.errors import Forbidden
from glance_core.ports import hookimpl


class KeepHeld:
    def __init__(self, context):
        self.glance = context.shared(Glance)

    @hookimpl
    def check_delete(self, image):
        if HOLD in image.tags:
            raise Forbidden("The image is under a legal hold.")

    @hookimpl
    def check_update(self, caller, image, edits):
        if any(edit.name == "tags" and (HOLD in (edit.value or ())) != (HOLD in image.tags) for edit in edits):
            self.glance.acting_as(caller).require(RULE, image)
