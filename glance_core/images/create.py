"""Creating an image's record."""

import uuid
from collections.abc import Mapping

from glance_core.errors import Forbidden, quoted
from glance_core.images.edit import check_quotas, protected_property
from glance_core.model import edits, values
from glance_core.model.image import Image
from glance_core.work.call import Call
from glance_core.work.quota import usage_limits


def create_image(
    call: Call, image_id: uuid.UUID | str | None, fields: Mapping[str, object], properties: Mapping[str, str | None]
) -> Image:
    access, now = call.access, call.repository.now()
    fields = {"owner": call.caller.project_id, **fields}
    image = Image(
        id=str(uuid.uuid4()) if image_id is None else values.uuid("id", image_id),
        created_at=now,
        updated_at=now,
        properties={name: edits.checked_property(name, value) for name, value in properties.items()},
        **{name: edits.checked_field(name, value, call.settings) for name, value in fields.items()},
    )

    access.require_writer()
    if image.owner != call.caller.project_id and not access.viewer.is_admin:
        raise Forbidden(f"You are not permitted to create images owned by {quoted(image.owner)}.")
    if image.owner is None and not access.viewer.is_admin:
        raise Forbidden("An image belongs to a project, and this caller has none.")
    target = access.target(image)
    access.require("add_image", target)
    access.require_visibility(image.visibility, target)
    for name in image.properties:
        if not access.may_use_property(name, "create"):
            raise protected_property(name, "create")
    check_quotas(call, image, before=None)
    call.ask_vetoes("check_create", image=image)

    image = call.repository.images.add(image, usage_limits(call, image), call)
    call.announce("image.create", image)
    return call.shown(image)
