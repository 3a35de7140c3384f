"""Creating, reading and editing an image's record."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

from glance_core.errors import Conflict, Forbidden, NotFound
from glance_core.locations.edits import LocationEdits
from glance_core.model import edits as rules
from glance_core.model import state_machine as lifecycle
from glance_core.model import values
from glance_core.model.edits import Edit
from glance_core.model.image import Image, Status
from glance_core.runtime.protections import OPERATIONS
from glance_core.work.call import check_quota


class Records(LocationEdits):
    def create(
        self,
        /,
        *,
        id: str | None = None,
        properties: Mapping[str, str | None] | None = None,
        **fields: object,
    ) -> Image:
        """Add a `queued` image.

        The fields are name, disk_format, container_format, visibility, tags, min_disk, min_ram, protected,
        os_hidden and owner, which defaults to the caller's project.
        """
        now, formats = self._parts.repository.now(), self._parts.settings.formats
        fields.setdefault("owner", self._caller.project_id)
        image = Image(
            id=str(uuid.uuid4()) if id is None else values.uuid("id", id),
            created_at=now,
            updated_at=now,
            properties={name: rules.checked_property(name, value) for name, value in (properties or {}).items()},
            **{name: rules.checked_field(name, value, formats) for name, value in fields.items()},
        )

        self._access.require_writer()
        if image.owner != self._caller.project_id and not self._access.viewer.is_admin:
            raise Forbidden(f"You are not permitted to create images owned by {values.quoted(image.owner)}.")
        target = self._access.target(image)
        self._access.require("add_image", target)
        self._access.require_visibility(image.visibility, target)
        for name in image.properties:
            if not self._access.may_use_property(name, "create"):
                raise _protected(name, "create")
        self._check_quotas(image, before=None)
        repository = self._parts.images
        self._parts.hooks.ask("check_create", caller=self._caller, image=image, usage=repository.usage)

        repository.add(image)
        self._announce("image.create", image)
        return self._shown(image)

    def get(self, image_id: str) -> Image:
        return self._shown(self._access.image(image_id))

    def update(self, image_id: str, *, properties: Mapping[str, str] | None = None, **fields: object) -> Image:
        """Set fields and properties, and leave the others as they are."""
        for name, value in fields.items():
            rules.checked_field(name, value, self._parts.settings.formats)
        for name, value in (properties or {}).items():
            rules.checked_property(name, value)
        changes = {**fields, **(properties or {})}
        return self.edit(image_id, [Edit("set", name, value) for name, value in changes.items()])

    def edit(self, image_id: str, edits: Iterable[Edit]) -> Image:
        """Apply all the edits in order, or none. Edits that others make meanwhile are kept."""
        edits = [rules.checked_edit(edit, self._parts.settings.formats) for edit in edits]
        if not edits:
            return self.get(image_id)

        moves = [edit for edit in edits if edit.name == "locations"]
        image = self._access.image_to_change(image_id, "get_image" if moves == edits else "modify_image")
        check_quota("location edits", len(moves), 2 * self._parts.settings.location_quota)  # each asks a store
        # Prepared here, so that neither a policy engine nor a store is called inside the transaction.
        steps = [
            self._location_change(image, edit) if edit.name == "locations" else self._change_for(image, edit)
            for edit in edits
        ]

        before = image

        def apply_all(current: Image) -> Image:
            nonlocal before
            before = current
            changed = reduce(lambda each, step: step(each), steps, current)
            self._check_quotas(changed, before=current)
            return changed

        changed = self._change(image, apply_all)
        if any(edit.op == "remove" for edit in moves):
            kept = {location.url for location in changed.locations}
            self._delete_or_restore(changed, [each for each in before.locations if each.url not in kept])
        return self._shown(changed)

    def add_tag(self, image_id: str, tag: str) -> Image:
        tag = values.text("A tag", tag)

        def add(current: Image) -> Image:
            changed = replace(current, tags=current.tags | {tag})
            self._check_quotas(changed, before=current)
            return changed

        return self._shown(self._change(self._access.image_to_change(image_id, "modify_image"), add))

    def remove_tag(self, image_id: str, tag: str) -> Image:
        def remove(current: Image) -> Image:
            if tag not in current.tags:
                raise NotFound(f"Image {current.id} has no tag {values.quoted(tag)}.")
            return replace(current, tags=current.tags - {tag})

        return self._shown(self._change(self._access.image_to_change(image_id, "modify_image"), remove))

    def deactivate(self, image_id: str) -> Image:
        """Keep the data from everyone but admins."""
        return self._set_activation(image_id, "deactivate", Status.DEACTIVATED)

    def reactivate(self, image_id: str) -> Image:
        return self._set_activation(image_id, "reactivate", Status.ACTIVE)

    def _change_for(self, image: Image, edit: Edit) -> Callable[[Image], Image]:
        if edit.name == "visibility":
            self._access.require_visibility(edit.value, self._access.target(image))
        if edit.name == "owner" and not self._access.viewer.is_admin:
            raise Forbidden("Only an admin may change the owner.")
        if edit.name in rules.FIELDS:
            return partial(rules.apply_edit, edit=edit)
        permitted = [operation for operation in OPERATIONS if self._access.may_use_property(edit.name, operation)]

        def change(current: Image) -> Image:
            _check_protection(current, edit, permitted)
            return rules.apply_edit(current, edit)

        return change

    def _set_activation(self, image_id: str, action: str, status: Status) -> Image:
        image = self._access.image_to_change(image_id, action)
        if image.status is not status:
            image = self._change(image, partial(lifecycle.set_activation, status=status))
        return self._shown(image)

    def _check_quotas(self, image: Image, *, before: Image | None) -> None:
        """An image that a lowered quota left too large can still be edited, as long as it gains nothing."""
        settings = self._parts.settings
        if before is None or image.tags - before.tags:
            check_quota("tags", len(image.tags), settings.tag_quota)
        if before is None or image.properties.keys() - before.properties.keys():
            check_quota("properties", rules.count_own_properties(image), settings.property_quota)
        if before is not None and len(image.locations) > len(before.locations):
            check_quota("locations", len(image.locations), settings.location_quota)


def _check_protection(image: Image, edit: Edit, permitted: Sequence[str]) -> None:
    exists = edit.name in image.properties
    if edit.op in ("replace", "remove") and not (exists and "read" in permitted):
        raise Conflict(f"Property {values.quoted(edit.name)} does not exist.")
    operation = "delete" if edit.op == "remove" else "update" if exists else "create"
    if operation not in permitted:
        raise _protected(edit.name, operation)


def _protected(name: str, operation: str) -> Forbidden:
    return Forbidden(f"Property {values.quoted(name)} is protected; you may not {operation} it.")
