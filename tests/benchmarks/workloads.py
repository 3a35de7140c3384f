"""Every workload of the comparison with Glance, and the ratio that it should reach."""

import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tests.benchmarks import records, transfers
from tests.benchmarks.sides import Sample
from tests.benchmarks.wire import expect


class Workload(NamedTuple):
    title: str
    target: float | None  # Glance's figure over ours
    run: Callable
    catalog: int = 10_000  # images
    limit: Callable | None = None
    rounds: int = 5
    warm_up: bool = True
    unit: str = "s"


def startup(side):
    """Time a start, from exec to the first answered image query."""
    side.connection.close()
    side.server.stop()
    start = time.perf_counter()
    side.server.start(sync=False)
    expect("status", side.call("GET", f"/v2/images/{uuid.uuid4()}", side.setting.reader).status, 404)
    return Sample(time.perf_counter() - start, side.cpu())


def resident(side, *, peak):
    """Measure a fresh server's memory after some shows or, with `peak`, its peak over an upload and large pages too."""
    startup(side)
    records.show_parallel(side)
    if peak:
        transfers.upload("raw", side)
        records.list_page(side, limit=1000)
    return Sample(side.memory("VmHWM" if peak else "VmRSS"))


def _upload(title, disk_format):
    return Workload(title, 2, partial(transfers.upload, disk_format), 0, partial(transfers.hash_limit, disk_format))


def _import(title, method):
    run, limit = partial(transfers.import_image, method), partial(transfers.hash_limit, "raw")
    return Workload(title, 5, run, 0, limit, rounds=3, warm_up=False)


def _memory(title, target, *, peak):
    return Workload(title, target, partial(resident, peak=peak), rounds=1, warm_up=False, unit="MiB")


WORKLOADS = {
    "upload-raw": _upload("upload, raw, with a length", "raw"),
    "upload-qcow2": _upload("upload, qcow2, in chunks", "qcow2"),
    "download": Workload("download", 2, transfers.download, 0, transfers.download_limit),
    "download-range": Workload("download a 1 MiB range", 5, transfers.download_range, 0, transfers.range_limit),
    "import-direct": _import("stage, and import to 3 stores", "glance-direct"),
    "import-web": _import("import by URL to 3 stores", "web-download"),
    "startup": Workload("start up", 1.5, startup, 0, warm_up=False),
    "show": Workload("show", 6, records.show),
    "show-parallel": Workload("show, 8 clients at once", 6, records.show_parallel),
    "list-25": Workload("list 25", 20, records.list_page),
    "list-marker": Workload("list 25 after a deep marker", 20, partial(records.list_page, depth=0.9)),
    "list-property": Workload("list 25 by a property", 10, records.list_by_property),
    "list-tag": Workload("list 25 by a tag", 10, records.list_by_tag),
    "list-1000": Workload("list 1000", 25, partial(records.list_page, limit=1000)),
    "create": Workload("create", 8, partial(records.write, "POST")),
    "patch": Workload("patch", 15, partial(records.write, "PATCH")),
    "rss-idle": _memory("memory, idle", None, peak=False),
    "rss-peak": _memory("memory, peak", 1.4, peak=True),
    "list-25-100k": Workload("list 25 of 100,000 images", 40, records.list_page, 100_000),
}
GROUPS = {
    "data": [name for name, workload in WORKLOADS.items() if workload.limit],
    "records": [name for name, workload in WORKLOADS.items() if workload.catalog == 10_000 and workload.unit == "s"],
}
