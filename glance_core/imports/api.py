"""`session.imports`: the public methods, and accepting or cancelling an import. `run.py` does the work."""

import os
from collections.abc import Mapping, Sequence
from functools import partial

from glance_core import ports
from glance_core.errors import Conflict, Invalid, quoted
from glance_core.imports.run import run_import
from glance_core.imports.stage import stage_data
from glance_core.model import import_lock, imports, values
from glance_core.model.image import Image, ImageId, Status, id_of_image
from glance_core.model.lease import WITH_TASK, Work
from glance_core.model.task import Task
from glance_core.runtime.stream import OnProgress, Source, opened, reporting
from glance_core.work.admission import in_turn, ingest_memory
from glance_core.work.call import Call, check_quota
from glance_core.work.store_writers import StoreWriters
from glance_core.work.task_runner import (
    end_task,
    lock_image,
    new_task,
    run_in_background,
    save_task,
    stale_lock_holder,
)


class Imports:
    """The imports that one caller can start or stop."""

    def __init__(self, call: Call) -> None:
        self._call = call

    @property
    def methods(self) -> list[str]:
        """The names of the import methods that this site has turned on."""
        return list(self._call.assembly.imports.methods)

    def stage(
        self,
        image_id: ImageId,
        data: Source | os.PathLike[str],
        *,
        size: int | None = None,
        digests: Mapping[str, str] | None = None,
        progress: OnProgress | None = None,
    ) -> Image:
        """Keep data on this node for a `glance-direct` import. The arguments are those of `images.upload`."""
        call = self._call
        with opened(data, size) as (source, size), in_turn(call, ingest_memory(call, (), size)):
            return stage_data(call, image_id, reporting(source, size, progress), size=size, digests=digests)

    def start(
        self,
        image_id: ImageId,
        method: str,
        parameters: Mapping[str, object] | None = None,
        *,
        stores: Sequence[str] | None = None,
        all_stores: bool | None = None,
        all_stores_must_succeed: bool | None = None,
        recorded_as: Mapping[str, object] | None = None,
    ) -> Task | None:
        """Begin an import in the background, and return its task; `tasks.wait` gives the outcome.

        `parameters` are the method's, such as `{"uri": ...}`. The data goes to the default store, to `stores`,
        or to `all_stores`; unless `all_stores_must_succeed` is False, one failure undoes them all. There is
        no task if a copy to all stores finds nothing to do. The task's `input["import_req"]` has these arguments,
        or else `recorded_as`: the request as a client worded it.
        """
        call, plugin = self._call, _method(self._call, method)
        options = {"stores": stores, "all_stores": all_stores, "all_stores_must_succeed": all_stores_must_succeed}
        options = {name: value for name, value in options.items() if value is not None}
        for name, value in options.items():
            (values.texts if name == "stores" else values.flag)(name, value)

        if plugin.starts_from is Status.ACTIVE:
            call.access.require_writer()
            image = call.access.image(image_id, "copy_image")
        else:
            image = call.access.image_to_change(image_id, "modify_image")
        stale_holder = stale_lock_holder(call, image)
        imports.check_startable(image, plugin.starts_from, lock_is_stale=stale_holder is not None)
        if all_stores_must_succeed is False:
            refusal = Invalid("all_stores_must_succeed applies only where enabled_backends names the stores.")
            call.stores.require_ids(refusal)
        store_ids = _destinations(call, image, stores, all_stores=bool(all_stores))
        if not store_ids:
            return None
        check_quota("locations", len(image.locations) + len(store_ids), call.settings.image_location_quota)
        if plugin.starts_from is Status.UPLOADING and not call.staging.path(image.id).exists():
            raise Conflict("The staged data is not on this node. If it is lost, stage it again.")
        sent = {"name": method, **(parameters or {})}
        plugin.check(ports.Import(caller=call.caller, image=image, parameters=sent))
        call.ask_vetoes("check_import", image=image)

        public_ids = call.stores.public_ids(store_ids)
        asked = {"method": sent, **options} if recorded_as is None else recorded_as
        recorded = {"image_id": image.id, "import_req": asked, "backend": public_ids or (None,)}
        task = new_task(call, "api_image_import", image.id, recorded)
        claim = imports.Claim(task_id=task.id, starts_from=plugin.starts_from, stores=public_ids)
        hold = save_task(call, task, Work.IMPORT, store_ids)
        image = lock_image(call, hold, partial(imports.begin, claim=claim, stale_holder=stale_holder), stale_holder)
        if stale_holder is not None and plugin.starts_from is Status.QUEUED:
            with hold.kept_unless_failing():
                call.staging.discard_staged(image.id, hold.fence)

        request = ports.Import(caller=call.caller, image=image, parameters=sent)
        threads = call.assembly.imports.max_parallel_stores
        # As in Glance, a copy, and staged data that goes to its stores in turn, name only the store that failed.
        together = plugin.starts_from is Status.QUEUED or (threads > 1 and not claim.is_copy)
        all_or_nothing = all_stores_must_succeed is not False
        writers = StoreWriters(call, hold, all_or_nothing=all_or_nothing, threads=threads, fail_together=together)
        run_in_background(call, task, hold, partial(run_import, call, plugin, request, claim, hold, writers), writers)
        return task

    def cancel(self, image_id: ImageId) -> None:
        """Stop the image's import, on whichever node it runs. When this returns it is undone, and its task failed."""
        call = self._call
        image = call.access.image_to_change(image_id, "modify_image")
        task_id = import_lock.holder(image)
        if task_id is None:
            raise Conflict(f"Image {image.id} has no import to cancel.")
        lease = next((each for each in call.repository.leases.of_image(image.id) if each.id == task_id), None)
        if lease is None or lease.work not in WITH_TASK:
            raise Conflict("The import cannot be cancelled: it has just ended, or Glance or a repair runs it.")
        is_ending = lease.committing or lease.is_done or lease.takeovers
        hold = None if is_ending else call.leases.take_over(lease, only_if_expired=False)
        if hold is None:
            raise Conflict("The import cannot be cancelled: it is about to end.")
        with hold:
            end_task(call, hold, "The import was cancelled.")
        call.assembly.task_pool.get().stop(task_id, "The import was cancelled.", seconds=0)

    def node_of(self, image_id: ImageId, *, method: str | None = None) -> str | None:
        """Return the URL of the other node that holds the image's staged data or is hashing it, if one does.

        A delete belongs on that node, which applies the policy itself. So does an import of staged data: given an
        import `method` that reads none, this returns None.
        """
        call = self._call
        if method is not None and _method(call, method).starts_from is not Status.UPLOADING:
            return None
        call.assembly.check_open()
        image = call.repository.images.get(id_of_image(image_id))
        if image is None or not call.access.can_see(image):
            return None
        # The record decides: a file of that name here may be left from an earlier stage.
        nodes = (image.properties.get(name) for name in (imports.STAGE_HOST, imports.HASH_HOST))
        return next((node for node in nodes if node and node != call.staging.node), None)


def _method(call: Call, name: str) -> ports.ImportMethod:
    methods = call.assembly.imports.methods
    return methods[values.one_of("The import method", name, methods)]


def _destinations(call: Call, image: Image, asked: Sequence[str] | None, *, all_stores: bool) -> list[str]:
    """Return the ids of the stores that an import writes to."""
    stores = call.stores
    holding = {stores.id_of(location) for location in image.locations}
    if stores.public:
        if asked is not None and (all_stores or not asked):
            raise Invalid("Give either all_stores, or a list of one or more stores.")
        if all_stores:
            return [name for name, each in stores.public.items() if not each.info.read_only and name not in holding]
    chosen = stores.chosen(asked or [])
    for store_id in chosen:
        if store_id not in stores.backends:
            raise Conflict(f"There is no store {quoted(store_id)}; there is: {', '.join(stores.backends)}.")
        stores.writable(store_id)
        if store_id in holding:
            raise Invalid(f"Image is already present at store '{store_id}'")  # Nova looks for these words
    return chosen
