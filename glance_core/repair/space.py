"""The room that is left in the stores and in this node's staging folder, by asking them."""

import shutil
from contextlib import suppress

from glance_core.errors import GlanceError, one_line
from glance_core.log import get_logger
from glance_core.model.store_reports import StagingUsage
from glance_core.ports import Access, TellsFreeSpace
from glance_core.work.call import Call

LOG = get_logger(__name__)


def free_by_store(call: Call) -> dict[str, int | None]:
    free: dict[str, int | None] = dict.fromkeys(call.stores.backends)
    for store_id, backend in call.stores.backends.items():
        if isinstance(backend.driver, TellsFreeSpace):
            try:
                free[store_id] = backend.driver.free_bytes(Access(caller=call.caller))
            except GlanceError as error:
                LOG.warning("The free space of store %s is not known: %s", store_id, one_line(error))
    return free


def staging_usage(call: Call) -> StagingUsage:
    sizes, free = [], None
    for file in call.staging.files():
        with suppress(OSError):  # its import has ended meanwhile
            sizes.append(file.path.lstat().st_size)
    with suppress(OSError):
        folder = call.staging.folder.absolute()  # it is made on first use
        free = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free
    return StagingUsage(files=len(sizes), bytes=sum(sizes), free_bytes=free)
