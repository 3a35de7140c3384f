"""The series about the service itself. The cache and the notifications bring their own."""

from collections import Counter
from dataclasses import replace

from glance_core import Glance, __version__
from glance_core.errors import NotFound
from glance_core.ports import Series

Values = dict[tuple[str, ...], float]

DIRECTIONS = [("upload",), ("download",), ("import",)]
RESULTS = ("success", "failure")
OTHER_TASKS = {"import": "task", "location_import": "location"}  # by a task's type, what stands for its method

REQUESTS = Series(
    "glance_http_requests_total", "Requests that were answered.", kind="counter", labels=["method", "route", "code"]
)
DURATION = Series(
    "glance_http_request_duration_seconds",
    "The time until a request's answer was ready. It includes an upload's data, and not a download's.",
    kind="histogram",
    labels=["method", "route"],
    buckets=[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600],
)
IN_FLIGHT = Series(
    "glance_http_requests_in_flight",
    "Requests to the API that are being served, or wait their turn.",
    kind="gauge",
    labels=["route"],
)
TRANSFERRED = Series(
    "glance_transfer_bytes_total",
    "Image data that was moved, counted when each transfer ends.",
    kind="counter",
    labels=["direction"],
    from_zero=DIRECTIONS,
)
WAITING = Series(
    "glance_transfers_waiting",
    "Transfers that wait their turn.",
    kind="gauge",
    labels=["direction"],
    from_zero=DIRECTIONS,
)
IMPORTS = Series("glance_imports_total", "Imports that have ended.", kind="counter", labels=["method", "result"])
STORE_ERRORS = Series(
    "glance_store_errors_total",
    "Calls to a store that failed because it was full or could not be used.",
    kind="counter",
    labels=["store"],
)
RECOVERIES = Series(
    "glance_recoveries_total",
    "Tries to take over the work of a worker that died.",
    kind="counter",
    labels=["result"],
    from_zero=[(result,) for result in RESULTS],
)


def built_in(glance: Glance) -> list[Series]:
    stores, methods = _store_ids(glance), [*glance.as_admin().imports.methods, *OTHER_TASKS.values()]
    read = [
        ("glance_build_info", "Always 1.", ["version"], _version),
        ("glance_ready", "1 if the part can be used, as /readiness tells it.", ["part"], _ready),
        ("glance_images", "Images in the catalog, hidden ones included.", ["status"], _images),
        ("glance_store_bytes", "Data in a store by the catalog, pending deletes included.", ["store"], _stored),
        ("glance_store_free_bytes", "Free space of each store that tells it.", ["store"], _free),
        ("glance_damaged_copies", "Copies that are marked as failed, and not yet healed.", ["store"], _damaged),
        ("glance_staging_bytes", "Data in this node's staging folder.", [], _staged),
        ("glance_staging_free_bytes", "Free space on the disk of this node's staging folder.", [], _staging_free),
    ]
    return [
        *(REQUESTS, DURATION, IN_FLIGHT, TRANSFERRED, WAITING, RECOVERIES),
        replace(IMPORTS, from_zero=[(method, result) for method in methods for result in RESULTS]),
        replace(STORE_ERRORS, from_zero=[(store,) for store in stores]),
        *(Series(name, help, kind="gauge", labels=labels, read=values) for name, help, labels, values in read),
    ]


def _store_ids(glance: Glance) -> list[str]:
    try:
        return [store.id for store in glance.as_admin().info.stores()]
    except NotFound:  # the single-store config style
        return []


def _version(glance: Glance) -> Values:
    return {(__version__,): 1}


def _ready(glance: Glance) -> Values:
    return {(part,): cause is None for part, cause in glance.readiness().items()}


def _images(glance: Glance) -> Values:
    return {(status,): count for status, count in glance.as_admin().storage.image_counts().items()}


def _stored(glance: Glance) -> Values:
    return {(each.store,): each.bytes + each.pending_bytes for each in glance.as_admin().storage.usage()}


def _free(glance: Glance) -> Values:
    return {(store,): free for store, free in glance.as_admin().storage.free_bytes().items() if free is not None}


def _damaged(glance: Glance) -> Values:
    marked = Counter(each.store or "" for each in glance.as_admin().storage.damaged())
    return {(store,): marked[store] for store in [*_store_ids(glance), *marked] or [""]}


def _staged(glance: Glance) -> Values:
    return {(): glance.as_admin().storage.staging().bytes}


def _staging_free(glance: Glance) -> Values:
    free = glance.as_admin().storage.staging().free_bytes
    return {} if free is None else {(): free}
