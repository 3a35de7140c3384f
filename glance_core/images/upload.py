"""An upload, from the policy check to an active image."""

from collections.abc import Mapping
from functools import partial

from glance_core.errors import GlanceError, Gone
from glance_core.model import state_machine, values
from glance_core.model.image import Image, ImageId
from glance_core.model.lease import Work
from glance_core.runtime.stream import Source
from glance_core.work.call import Call
from glance_core.work.ingest import announce_failure, checked_digests, ingest
from glance_core.work.store_writers import StoreWriters
from glance_core.work.undo import try_to_undo


def upload_image(
    call: Call,
    image_id: ImageId,
    data: Source,
    *,
    size: int | None = None,
    digests: Mapping[str, str] | None = None,
    store: str | None = None,
) -> Image:
    size = None if size is None else values.count("The size", size)
    digests = checked_digests(digests)
    [store_id] = call.stores.chosen([] if store is None else [store])
    call.stores.writable(store_id)
    image = call.access.image_to_change(image_id, "upload_image")

    hold, image = call.leases.take_with(
        Work.UPLOAD, image.id, lambda current, _: state_machine.begin_upload(current), stores=[store_id]
    )
    with hold:
        writers = StoreWriters(call, hold)
        try:
            call.announce("image.update", image)
            from_service = call.access.is_service
            content, terms = ingest(call, image, data, writers, size=size, digests=digests, from_service=from_service)
            activate = partial(state_machine.finish_upload, content=content, location=writers.committed[0])
            image = hold.finish(activate, terms)
        except BaseException as error:
            announce_failure(call, image, writers, error)
            was_deleted = try_to_undo(call, hold, writers)
            if was_deleted and isinstance(error, GlanceError):
                raise Gone(f"Image {image.id} was deleted during the upload.") from None
            raise
    call.announce("image.upload", image, store=store_id)
    call.announce("image.activate", image)
    call.announce("image.update", image)
    return call.shown(image)
