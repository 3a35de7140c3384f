"""An import once it has the lock: the method, the steps, ingest, and the record."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from glance_core import ports
from glance_core.errors import Conflict, NotFound
from glance_core.imports.workspace import ImportWorkspace
from glance_core.model import edits, imports
from glance_core.model.image import Image, Status
from glance_core.runtime.leases import Hold
from glance_core.work.call import Call, check_quota
from glance_core.work.ingest import announce_failure, ingest
from glance_core.work.quota import size_cap
from glance_core.work.store_writers import StoreWriters
from glance_core.work.stored_data import StoredData
from glance_core.work.task_runner import IMAGE_DELETED, Progress

Verify = Callable[[], None]


def run_import(
    call: Call,
    method: ports.ImportMethod,
    request: ports.Import,
    claim: imports.Claim,
    hold: Hold,
    writers: StoreWriters,
    progress: Progress,
) -> None:
    """Bring the data into the stores, and record it. If this raises, the task runner undoes it."""
    image = request.image
    with ExitStack() as cleanup:
        workspace = ImportWorkspace(
            call.assembly,
            image,
            attempt_id=hold.lease.attempt_id,
            open_stored=lambda: StoredData(call, image).open(),
            size_cap=size_cap(call),
            progress=progress,
            cleanup=cleanup,
        )
        payload = method.open(request, workspace)
        cleanup.callback(payload.stream.close)
        payload = replace(
            payload,
            disk_format=payload.disk_format or image.disk_format,
            container_format=payload.container_format or image.container_format,
            from_service=call.access.is_service and claim.starts_from is Status.UPLOADING,
        )
        for step in () if claim.is_copy else call.assembly.imports.steps:
            changed = step.apply(payload, request, workspace)
            # A step that makes its payload from scratch must not drop the method's check.
            payload = replace(changed, verify=_both(payload.verify, changed.verify))
            cleanup.callback(payload.stream.close)

        described = _described(call, image, payload)
        try:
            data, from_service = _verified(workspace, payload), payload.from_service
            content, terms = ingest(call, described, data, writers, size=payload.size, from_service=from_service)
        except BaseException as error:
            announce_failure(call, image, writers, error)
            if len(claim.stores) > 1 and error in writers.failures.values():
                raise Conflict("; ".join(f"{name}: {why}" for name, why in writers.failures.items())) from error
            raise

    def record(current: Image) -> Image:
        current = current if claim.is_copy else _described(call, current, payload)
        return imports.succeed(current, claim, content, writers.committed, writers.failures)

    try:
        image = hold.change(record, terms, is_done=True)
    except BaseException as error:
        announce_failure(call, image, writers, error)
        if isinstance(error, NotFound):
            raise Conflict(IMAGE_DELETED) from None
        raise
    # Delete the staged file only now: while the image could still return to `queued`, a new stage might reuse its name.
    if claim.starts_from is Status.UPLOADING:
        call.staging.discard_staged(image.id)
    call.announce("image.update", image)
    for store_id in writers.store_ids:
        failure = writers.failures.get(store_id)
        call.announce("image.upload", image, store=store_id, error=str(failure) if failure else None)
    if not claim.is_copy:
        call.announce("image.activate", image)


def _verified(workspace: ImportWorkspace, payload: ports.Payload) -> Iterator[bytes]:
    """Yield the payload's data, and then have the method judge its source, so that it does so before the commit."""
    yield from workspace.chunks(payload)
    if payload.verify:
        payload.verify()


def _both(first: Verify | None, second: Verify | None) -> Verify | None:
    if first is None or second is None or first == second:
        return first or second

    def verify() -> None:
        first()
        second()

    return verify


def _described(call: Call, image: Image, payload: ports.Payload) -> Image:
    """Return the image with the payload's properties, and with the formats that its data is inspected as."""
    properties = {name: edits.checked_property(name, value) for name, value in payload.properties.items()}
    formats = {
        name: edits.checked_field(name, getattr(payload, name), call.settings)
        for name in edits.FORMAT_FIELDS
        if getattr(payload, name) != getattr(image, name)
    }
    described = replace(image, properties={**image.properties, **properties}, **formats)
    if properties.keys() - image.properties.keys():
        check_quota("properties", edits.count_own_properties(described), call.settings.image_property_quota)
    return described
