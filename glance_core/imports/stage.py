"""Staging: keeping an image's data on this node until it is imported."""

from collections.abc import Mapping
from functools import partial

from glance_core import ports
from glance_core.errors import GlanceError, Gone, NotFound
from glance_core.model import imports, values
from glance_core.model.image import Image, ImageId, Status
from glance_core.model.lease import Work
from glance_core.runtime.stream import Source
from glance_core.work.call import Call
from glance_core.work.ingest import StreamChecks, checked_digests, size_cap
from glance_core.work.undo import try_to_undo


def stage_data(
    call: Call, image_id: ImageId, data: Source, *, size: int | None, digests: Mapping[str, str] | None
) -> Image:
    if all(method.starts_from is not Status.UPLOADING for method in call.assembly.imports.methods.values()):
        raise NotFound("Staging is off: glance-direct is not among this site's import methods.")
    size = None if size is None else values.count("The size", size)
    checks = StreamChecks(declared_size=size, digests=checked_digests(digests), limit=size_cap(call))
    image, staging = call.access.image_to_change(image_id, "modify_image"), call.staging

    hold, image = call.leases.take_with(Work.STAGE, image.id, lambda current, _: imports.begin_stage(current))
    with hold:
        try:
            call.announce("image.update", image)
            call.ask_vetoes("check_stage", image=image, size=size)
            checks.limit.check(size or 0)
            if staging.path(image.id).exists():
                hold.confirm()
                staging.discard_staged(image.id)  # the image was queued, so this is left over
            writer = staging.store.create(
                ports.Write(caller=call.caller, image_id=image.id, attempt_id=hold.lease.attempt_id, size=size)
            )
            try:
                staged_size = checks.count(data, [writer.write])
                hold.confirm()
                writer.commit()
            finally:
                writer.abort()
            image = hold.finish(partial(imports.finish_stage, size=staged_size, node=staging.node))
        except BaseException as error:
            if try_to_undo(call, hold) and isinstance(error, GlanceError):
                raise Gone(f"Image {image.id} was deleted while its data was staged.") from None
            raise
    call.announce("image.update", image)
    return call.shown(image)
