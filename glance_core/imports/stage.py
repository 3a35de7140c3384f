"""Staging: keeping an image's data on this node until it is imported."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from glance_core import ports
from glance_core.errors import GlanceError, Gone, NotFound
from glance_core.model import imports, values
from glance_core.model.image import Image, ImageId, Status
from glance_core.model.integrity import FastDigest, staged_source
from glance_core.model.lease import Work
from glance_core.runtime.staging_budget import Claim
from glance_core.runtime.stream import Source
from glance_core.work.call import Call
from glance_core.work.ingest import StreamChecks, checked_digests
from glance_core.work.quota import Allowance
from glance_core.work.undo import try_to_undo


def stage_data(
    call: Call, image_id: ImageId, data: Source, *, size: int | None, digests: Mapping[str, str] | None
) -> Image:
    if all(method.starts_from is not Status.UPLOADING for method in call.assembly.imports.methods.values()):
        raise NotFound("Staging is off: glance-direct is not among this site's import methods.")
    size = None if size is None else values.count("The size", size)
    digests = checked_digests(digests)
    image, staging = call.access.image_to_change(image_id, "modify_image"), call.staging
    # Whether another node is gone for good cannot be told from here, so new data replaces what that one has.
    is_elsewhere = image.properties.get(imports.STAGE_HOST) not in (None, staging.node)
    is_lost = imports.is_staged(image) and (is_elsewhere or not staging.holds(image.id, image.size))
    if is_lost:  # what is refused at once must leave the earlier stage as it is
        Allowance(call, image, copies=0).check(size or 0)
        staging.budget.check(image.id, size or 0)

    hold, image = call.leases.take_with(Work.STAGE, image.id, lambda it, _: imports.begin_stage(it, is_lost=is_lost))
    with hold:
        try:
            call.announce("image.update", image)
            call.ask_vetoes("check_stage", image=image, size=size)
            allowance = Allowance(call, image, copies=0)
            allowance.check(size or 0)
            staging.discard_staged(image.id, hold.fence)  # what an earlier stage may have left
            with ExitStack() as cleanup:
                room = cleanup.enter_context(closing(staging.claim(image.id, hold.lease.attempt_id)))
                room.cover(size or 0)
                checks = StreamChecks(declared_size=size, digests=digests, limit=partial(_admit, allowance, room))
                writer = staging.store.create(
                    ports.Write(caller=call.caller, image_id=image.id, attempt_id=hold.lease.attempt_id, size=size)
                )
                cleanup.callback(writer.abort)
                staged_size, digest = checks.count(data, [writer.write])
                hold.confirm()
                writer.commit()
            terms = replace(allowance.terms, digest=FastDigest(staged_source(staged_size), digest))
            image = hold.finish(partial(imports.finish_stage, size=staged_size, node=staging.node), terms)
        except BaseException as error:
            if try_to_undo(call, hold) and isinstance(error, GlanceError):
                raise Gone(f"Image {image.id} was deleted while its data was staged.") from None
            raise
    call.announce("image.update", image)
    return call.shown(image)


def _admit(allowance: Allowance, room: Claim, size: int) -> None:
    allowance.check(size)
    room.cover(size, may_grow=True)
