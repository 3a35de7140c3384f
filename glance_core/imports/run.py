"""An import from the moment that it has the lock: fetch, transform, check, store, record."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from glance_core import ports
from glance_core.errors import Conflict, GlanceError, NotFound
from glance_core.imports.workspace import ImportWorkspace
from glance_core.model import edits
from glance_core.model import imports as importing
from glance_core.model import state_machine as lifecycle
from glance_core.model.image import Content, Image, Status
from glance_core.runtime.leases import Hold
from glance_core.runtime.plugin_checks import returned
from glance_core.work.call import check_quota
from glance_core.work.ingest import Intake
from glance_core.work.progress import Progress
from glance_core.work.store_writers import Delivery
from glance_core.work.task_runner import Background, Leavings


@dataclass(frozen=True, kw_only=True)
class Plan:
    method: ports.ImportMethod
    request: ports.Import
    claim: importing.Claim
    store_ids: Sequence[str]
    all_or_nothing: bool


class ImportRun(Background):
    def _run_import(self, plan: Plan, hold: Hold, progress: Progress, leavings: Leavings) -> None:
        image, claim = plan.request.image, plan.claim
        delivery = Delivery(self._parts.stores, self._caller, hold, all_or_nothing=plan.all_or_nothing)
        leavings.committed, leavings.failed_stores = delivery.committed, delivery.failures
        try:
            with delivery, ExitStack() as cleanup:
                progress.advance()
                workspace = ImportWorkspace(
                    self._parts,
                    image,
                    attempt_id=hold.lease.attempt_id,
                    open_stored=partial(self._open_any, image, ports.Read(caller=self._caller)),
                    size_cap=self._size_cap(),
                    progress=progress,
                    cleanup=cleanup,
                )
                payload = self._prepared(plan, workspace, cleanup)
                content = self._deliver(self._described(image, payload), payload, plan, workspace, delivery)

            def record(current: Image) -> Image:
                described = current if claim.is_copy else self._described(current, payload)
                return importing.succeed(described, claim, content, delivery.committed, delivery.failures)

            image = hold.change(record, is_done=True)
        except BaseException as error:
            reason = str(error) if isinstance(error, GlanceError) else type(error).__name__
            for store_id in plan.store_ids if delivery.has_begun else ():
                self._announce("image.upload", image, store=store_id, error=reason)
            if isinstance(error, NotFound):
                raise Conflict("The image was deleted.") from None
            if len(plan.claim.stores) > 1 and error in delivery.failures.values():
                raise Conflict("; ".join(f"{name}: {why}" for name, why in delivery.failures.items())) from error
            raise
        # Only now that the image is active can the name never be another stage's.
        if claim.starts_from is Status.UPLOADING:
            self._parts.staging.discard(self._parts.staging.path(image.id))
        self._announce("image.update", image)
        for store_id in plan.store_ids:
            failure = delivery.failures.get(store_id)
            self._announce("image.upload", image, store=store_id, error=str(failure) if failure else None)
        if not claim.is_copy:
            self._announce("image.activate", image)

    def _prepared(self, plan: Plan, workspace: ImportWorkspace, cleanup: ExitStack) -> ports.Payload:
        payload = returned(plan.method.open(plan.request, workspace), ports.Payload, "open")
        cleanup.callback(payload.stream.close)
        payload = replace(
            payload,
            disk_format=payload.disk_format or plan.request.image.disk_format,
            container_format=payload.container_format or plan.request.image.container_format,
        )
        for step in () if plan.claim.is_copy else self._parts.imports.steps:
            payload = step.apply(payload, plan.request, workspace)
            cleanup.callback(payload.stream.close)
        return payload

    def _described(self, image: Image, payload: ports.Payload) -> Image:
        """The image with what the payload says of it. The formats are those that the data was inspected as."""
        settings = self._parts.settings
        properties = {name: edits.checked_property(name, value) for name, value in payload.properties.items()}
        formats = {
            name: edits.checked_field(name, getattr(payload, name), settings.formats)
            for name in edits.FORMAT_FIELDS
            if getattr(payload, name) != getattr(image, name)
        }
        described = replace(image, properties={**image.properties, **properties}, **formats)
        if properties.keys() - image.properties.keys():
            check_quota("properties", edits.count_own_properties(described), settings.property_quota)
        return described

    def _deliver(
        self, image: Image, payload: ports.Payload, plan: Plan, workspace: ImportWorkspace, delivery: Delivery
    ) -> Content:
        copies = len(plan.store_ids)
        self._parts.hooks.ask(
            "check_upload", caller=self._caller, image=image, size=payload.size, usage=self._parts.images.usage
        )
        if plan.claim.is_copy and image.checksum:  # the hashes show it to be the data that was checked before
            algorithm = image.os_hash_algo or self._parts.settings.hashing_algorithm
            intake = Intake(declared_size=payload.size, ceiling=self._ceiling(image, copies), hash_algorithm=algorithm)
        else:
            intake = self._intake(image, payload.size, {}, copies=copies)
        intake.ceiling.check(payload.size or 0)
        for store_id in plan.store_ids:
            self._announce("image.prepare", image, store=store_id)
        writers = delivery.begin(image, payload.size, lanes=self._parts.imports.lanes)
        content = intake.run(workspace.chunks(payload), writers)
        # The size of a staged image is that of the data before the steps.
        lifecycle.check_same_content(image if plan.claim.is_copy else replace(image, size=None), content)
        self._ceiling(image, copies).check(content.size)
        delivery.commit()
        # Glance records no virtual size when it writes to stores in parallel.
        return replace(content, virtual_size=None) if min(copies, self._parts.imports.lanes) > 1 else content
