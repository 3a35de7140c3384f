"""Changing an image's record: its fields, properties and tags, and whether it is deactivated."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

from glance_core.errors import Conflict, Forbidden, NotFound, quoted
from glance_core.locations.edits import location_change
from glance_core.locations.remove import change_and_delete_copies
from glance_core.model import edits as rules
from glance_core.model import state_machine, values
from glance_core.model.edits import Edit
from glance_core.model.image import Image, ImageId, Status
from glance_core.model.lease import refuse_during_delete
from glance_core.model.lookalikes import NameTaken
from glance_core.ports.repository import NO_TERMS
from glance_core.runtime.protections import OPERATIONS
from glance_core.work.call import Call, check_quota
from glance_core.work.quota import Allowance


def update_image(call: Call, image_id: ImageId, fields: Mapping[str, object], properties: Mapping[str, str]) -> Image:
    for name, value in fields.items():
        rules.checked_field(name, value, call.settings)
    for name, value in properties.items():
        rules.checked_property(name, value)
    return edit_image(call, image_id, [Edit("set", name, value) for name, value in {**fields, **properties}.items()])


def edit_image(call: Call, image_id: ImageId, edits: Iterable[Edit]) -> Image:
    edits = [rules.checked_edit(edit, call.settings) for edit in edits]
    if not edits:
        return call.shown(call.access.image(image_id))

    of_locations = [edit for edit in edits if edit.name == "locations"]
    image = call.access.image_to_change(image_id, "get_image" if of_locations == edits else "modify_image")
    check_quota("location edits", len(of_locations), 2 * call.settings.image_location_quota)  # each asks a store
    # Prepared here, so that neither a policy engine nor a store is called inside the transaction.
    steps = [(location_change if edit.name == "locations" else _change)(call, image, edit) for edit in edits]
    call.ask_vetoes("check_update", image=image, edits=edits)

    def apply_all(current: Image) -> Image:
        changed = reduce(lambda each, step: step(each), steps, current)
        check_quotas(call, changed, before=current)
        return changed

    terms = Allowance(call, image, copies=1).terms if any(edit.op != "remove" for edit in of_locations) else NO_TERMS
    if any(edit.name == "protected" and edit.value for edit in edits):
        terms = replace(terms, check_leases=refuse_during_delete)
    change = partial(change_and_delete_copies, call) if any(it.op == "remove" for it in of_locations) else call.change
    while True:
        try:
            return call.shown(change(image, apply_all, terms))
        except NameTaken as clash:
            is_edited = any(edit.name == clash.holder for edit in edits)
            if is_edited or not call.access.may_displace_property(clash.holder, clash.name):
                raise
            steps.insert(0, partial(rules.apply_edit, edit=Edit("remove", clash.holder)))


def add_tag(call: Call, image_id: ImageId, tag: str) -> Image:
    tag = values.text("A tag", tag)

    def add(current: Image) -> Image:
        changed = replace(current, tags=current.tags | {tag})
        check_quotas(call, changed, before=current)
        return changed

    image = call.access.image_to_change(image_id, "modify_image")
    call.ask_vetoes("check_update", image=image, edits=[Edit("set", "tags", image.tags | {tag})])
    return call.shown(call.change(image, add))


def remove_tag(call: Call, image_id: ImageId, tag: str) -> Image:
    def remove(current: Image) -> Image:
        if tag not in current.tags:
            raise NotFound(f"Image {current.id} has no tag {quoted(tag)}.")
        return replace(current, tags=current.tags - {tag})

    image = call.access.image_to_change(image_id, "modify_image")
    call.ask_vetoes("check_update", image=image, edits=[Edit("set", "tags", remove(image).tags)])
    return call.shown(call.change(image, remove))


def set_activation(call: Call, image_id: ImageId, rule: str, status: Status) -> Image:
    image = call.access.image_to_change(image_id, rule)
    if image.status is not status:
        call.ask_vetoes("check_update", image=image, edits=[Edit("set", "status", status)])
        image = call.change(image, partial(state_machine.set_activation, status=status))
    return call.shown(image)


def check_quotas(call: Call, image: Image, *, before: Image | None) -> None:
    """Refuse too many tags, properties or locations. An image that a lowered quota left too large may not grow."""
    settings = call.settings
    if before is None or image.tags - before.tags:
        check_quota("tags", len(image.tags), settings.image_tag_quota)
    if before is None or image.properties.keys() - before.properties.keys():
        check_quota("properties", rules.count_own_properties(image), settings.image_property_quota)
    if before is not None and len(image.locations) > len(before.locations):
        check_quota("locations", len(image.locations), settings.image_location_quota)


def protected_property(name: str, operation: str) -> Forbidden:
    return Forbidden(f"Property {quoted(name)} is protected; you may not {operation} it.")


def _change(call: Call, image: Image, edit: Edit) -> Callable[[Image], Image]:
    """Do the checks that need policy, and return the rest as a pure function."""
    if edit.name == "visibility":
        call.access.require_visibility(edit.value, call.access.target(image))
    if edit.name == "owner" and not call.access.viewer.is_admin:
        raise Forbidden("Only an admin may change the owner.")
    if edit.name in rules.FIELDS:
        return partial(rules.apply_edit, edit=edit)
    permitted = [operation for operation in OPERATIONS if call.access.may_use_property(edit.name, operation)]

    def change(current: Image) -> Image:
        _check_protection(current, edit, permitted)
        return rules.apply_edit(current, edit)

    return change


def _check_protection(image: Image, edit: Edit, permitted: Sequence[str]) -> None:
    exists = edit.name in image.properties
    if edit.op in ("replace", "remove") and not (exists and "read" in permitted):
        raise Conflict(f"Property {quoted(edit.name)} does not exist.")
    operation = "delete" if edit.op == "remove" else "update" if exists else "create"
    if operation not in permitted:
        raise protected_property(edit.name, operation)
