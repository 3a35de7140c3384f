"""Staging data, and starting imports."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from glance_core import ports
from glance_core.errors import Conflict, GlanceError, Gone, Invalid, NotFound
from glance_core.imports.run import ImportRun, Plan
from glance_core.model import import_lock, values
from glance_core.model import imports as importing
from glance_core.model.image import Image, Status
from glance_core.model.lease import WITH_TASK, Work
from glance_core.model.task import Task
from glance_core.runtime.stream import Source
from glance_core.services.stored_data import checked_digests
from glance_core.work.call import check_quota
from glance_core.work.ingest import Intake


class Imports(ImportRun):
    @property
    def methods(self) -> list[str]:
        return list(self._parts.imports.methods)

    def stage(
        self, image_id: str, data: Source, *, size: int | None = None, digests: Mapping[str, str] | None = None
    ) -> Image:
        """Keep data on this node for a `glance-direct` import. The arguments are those of `images.upload`."""
        if all(method.starts_from is not Status.UPLOADING for method in self._parts.imports.methods.values()):
            raise NotFound("Staging is off: glance-direct is not among this site's import methods.")
        size = None if size is None else values.count("The size", size)
        intake = Intake(declared_size=size, digests=checked_digests(digests), ceiling=self._size_cap())
        image, staging = self._access.image_to_change(image_id, "modify_image"), self._parts.staging

        hold, image = self._parts.leases.take_with(Work.STAGE, image.id, lambda each, _: importing.begin_stage(each))
        with hold:
            try:
                self._announce("image.update", image)
                self._parts.hooks.ask(
                    "check_stage", caller=self._caller, image=image, size=size, usage=self._parts.images.usage
                )
                intake.ceiling.check(size or 0)
                if staging.path(image.id).exists():
                    hold.confirm()
                    staging.discard(staging.path(image.id))  # the image was queued, so this is left over
                writer = staging.store.create(
                    ports.Write(caller=self._caller, image_id=image.id, attempt_id=hold.lease.attempt_id, size=size)
                )
                with ExitStack() as stack:
                    stack.callback(writer.abort)
                    staged_size = intake.count(data, [writer.write])
                    hold.confirm()
                    writer.commit()
                image = hold.finish(partial(importing.finish_stage, size=staged_size, node=staging.node))
            except BaseException as error:
                if self._try_to_undo(hold) and isinstance(error, GlanceError):
                    raise Gone(f"Image {image.id} was deleted while its data was staged.") from None
                raise
        self._announce("image.update", image)
        return self._shown(image)

    def start(
        self,
        image_id: str,
        method: str,
        parameters: Mapping[str, object] | None = None,
        *,
        stores: Sequence[str] | None = None,
        all_stores: bool | None = None,
        all_stores_must_succeed: bool | None = None,
    ) -> Task | None:
        """Begin an import in the background, and return its task; `tasks.wait` gives the outcome.

        `parameters` are the method's, such as `{"uri": ...}`. The data goes to the default store, to `stores`,
        or to `all_stores`; unless `all_stores_must_succeed` is False, one failure undoes them all. There is
        no task if a copy to all stores finds nothing to do.
        """
        methods = self._parts.imports.methods
        plugin = methods[values.one_of("The import method", method, methods)]
        options = {"stores": stores, "all_stores": all_stores, "all_stores_must_succeed": all_stores_must_succeed}
        options = {name: value for name, value in options.items() if value is not None}
        for name, value in options.items():
            (values.texts if name == "stores" else values.flag)(name, value)

        if plugin.starts_from is Status.ACTIVE:
            self._access.require_writer()
            image = self._access.image(image_id, "copy_image")
        else:
            image = self._access.image_to_change(image_id, "modify_image")
        stale_holder = self._stale_holder(image)
        importing.check_startable(image, plugin.starts_from, lock_is_stale=stale_holder is not None)
        if all_stores_must_succeed is False and not self._parts.stores.are_named:
            raise Invalid("all_stores_must_succeed applies only where enabled_backends names the stores.")
        store_ids = self._destinations(image, stores, all_stores=bool(all_stores))
        if not store_ids:
            return None
        check_quota("locations", len(image.locations) + len(store_ids), self._parts.settings.location_quota)
        if plugin.starts_from is Status.UPLOADING and not self._parts.staging.path(image.id).exists():
            raise Conflict("The staged data is not on this node.")
        sent = {"name": method, **(parameters or {})}
        plugin.check(ports.Import(caller=self._caller, image=image, parameters=sent))
        self._parts.hooks.ask("check_import", caller=self._caller, image=image, usage=self._parts.images.usage)

        named = store_ids if self._parts.stores.are_named else []
        backend: Sequence[str | None] = named if named else (None,)
        recorded = {"image_id": image.id, "import_req": {"method": sent, **options}, "backend": backend}
        task = self._new_task("api_image_import", image.id, recorded)
        claim = importing.Claim(task_id=task.id, starts_from=plugin.starts_from, stores=named)
        hold = self._record(task, Work.IMPORT, store_ids)
        image = self._claim(hold, partial(importing.begin, claim=claim, stale_holder=stale_holder), stale_holder)
        if stale_holder is not None and plugin.starts_from is Status.QUEUED:
            self._parts.staging.discard(self._parts.staging.path(image.id))
        plan = Plan(
            method=plugin,
            request=ports.Import(caller=self._caller, image=image, parameters=sent),
            claim=claim,
            store_ids=store_ids,
            all_or_nothing=all_stores_must_succeed is not False,
        )
        return self._launch(task, hold, partial(self._run_import, plan, hold))

    def cancel(self, image_id: str) -> None:
        """Stop the image's import, on whichever node it runs. When this returns it is undone, and its task failed."""
        image = self._access.image_to_change(image_id, "modify_image")
        task_id = import_lock.holder(image)
        if task_id is None:
            raise Conflict(f"Image {image.id} has no import to cancel.")
        lease = next((each for each in self._parts.repository.leases.of_image(image.id) if each.id == task_id), None)
        if lease is None or lease.work not in WITH_TASK:
            raise Conflict("The import cannot be cancelled: it has just ended, or Glance or a repair runs it.")
        is_ending = lease.committing or lease.is_done or lease.takeovers
        hold = None if is_ending else self._parts.leases.take_over(lease, only_if_expired=False)
        if hold is None:
            raise Conflict("The import cannot be cancelled: it is about to end.")
        with hold:
            self._conclude(hold, "The import was cancelled.")

    def node_of(self, image_id: str) -> str | None:
        """The URL of the other node that holds the image's staged data or is hashing it, if one does.

        Import and delete belong on that node, which applies the policy itself.
        """
        staging, image = self._parts.staging, self._parts.images.get(image_id)
        if image is None or not self._access.can_see(image):
            return None
        # The record decides: a file of that name here may be left from an earlier stage.
        nodes = (image.properties.get(name) for name in (importing.STAGE_HOST, importing.HASH_HOST))
        return next((node for node in nodes if node and node != staging.node), None)

    def _destinations(self, image: Image, asked: Sequence[str] | None, *, all_stores: bool) -> list[str]:
        stores = self._parts.stores
        if not stores.are_named:
            asked, all_stores = None, False
        if asked is not None and (all_stores or not asked):
            raise Invalid("Give either all_stores, or a list of one or more stores.")
        holding = {stores.id_of(location) for location in image.locations}
        if all_stores:
            return [name for name, each in stores.backends.items() if not each.info.read_only and name not in holding]
        chosen = list(dict.fromkeys(asked or [stores.default]))
        for store_id in chosen:
            if store_id not in stores.backends:
                raise Conflict(f"There is no store {values.quoted(store_id)}; there is: {', '.join(stores.backends)}.")
            stores.writable(store_id)
            if store_id in holding:
                raise Invalid(f"Image is already present at store '{store_id}'")  # Nova looks for these words
        return chosen
