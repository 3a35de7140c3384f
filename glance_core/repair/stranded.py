"""`image stranded`: finding work that Glance began and never ended.

Glance takes no lease, so only silence tells its dead work from its slow work.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from glance_core import ports
from glance_core.model import import_lock, imports, state_machine
from glance_core.model.image import Image
from glance_core.model.store_reports import Kind, Outcome, StoreFinding
from glance_core.model.task import Task
from glance_core.repair.run import Run

Entries = Mapping[str, Sequence[tuple[str, ports.Entry]]]  # by image, each with its store's id


def find_stranded(run: Run, idle_seconds: float) -> Iterator[StoreFinding]:
    image_ids = run.call.repository.inventory.unfinished_image_ids()
    entries = entries_of(run, image_ids)
    for image_id in image_ids:
        image = run.images.get(image_id)
        if image and shows_work(image) and not run.call.repository.leases.of_image(image.id):
            yield judge(run, image, entries, idle_seconds)


def shows_work(image: Image) -> bool:
    return image.status in state_machine.IN_FLIGHT or import_lock.holder(image) is not None


def judge(run: Run, image: Image, entries: Entries, idle_seconds: float) -> StoreFinding:
    """Say whether an image that shows work, and has no lease, is `staged`, `busy` or `stranded`."""
    last = _last_sign_of_life(run, image, entries)
    silence = max((run.call.repository.now() - last).total_seconds(), 0)
    is_locked = import_lock.holder(image) is not None
    state = f"It is {image.status}{' and locked' if is_locked else ''}, and last changed {_spoken(silence)} ago."
    if imports.is_staged(image) and not is_locked:
        kind, detail = Kind.STAGED, _where_staged(run, image)
    elif silence < idle_seconds:
        kind, detail = Kind.BUSY, f"{state} Glance may still be at work."
    else:
        kind, detail = Kind.STRANDED, state
    outcome = Outcome.LEFT if kind is Kind.STRANDED else Outcome.SKIPPED
    return StoreFinding(kind=kind, outcome=outcome, image_id=image.id, modified_at=last, detail=detail)


def entries_of(run: Run, image_ids: Collection[str]) -> Entries:
    """Return what the stores list for these images. Raise `StoreUnavailable`, since that store might show life."""
    found: dict[str, list[tuple[str, ports.Entry]]] = {image_id: [] for image_id in image_ids}
    for store_id, backend in run.stores.backends.items() if found else ():
        if isinstance(backend.driver, ports.Listable):
            for entry in backend.driver.entries(run.request):
                if entry.image_id in found:
                    found[entry.image_id].append((store_id, entry))
    return found


def tasks_of(run: Run, image: Image) -> Sequence[Task]:
    """Return the image's tasks, the newest first."""
    repository = run.call.repository
    return repository.tasks.find(
        {"image_id": image.id}, order=[("created_at", "desc")], after=None, limit=None, now=repository.now()
    )


def _last_sign_of_life(run: Run, image: Image, entries: Entries) -> datetime:
    times = [image.updated_at, *(task.updated_at for task in tasks_of(run, image) if not task.has_ended)]
    times += [entry.modified_at for _, entry in entries.get(image.id, ()) if entry.modified_at]
    for path in (run.call.staging.path(image.id), *run.call.staging.glances_scratch_paths(image.id)):
        with suppress(OSError):
            times.append(datetime.fromtimestamp(path.stat().st_mtime, UTC))
    return max(times)


def _where_staged(run: Run, image: Image) -> str:
    staging, node = run.call.staging, image.properties.get(imports.STAGE_HOST)
    if node not in (None, staging.node):
        return f"Its data was staged on {node}, and waits for its import."
    if staging.holds(image.id, image.size):
        return "Its data is staged on this node, and waits for its import."
    return "Its data was staged, and is not on this node."


def _spoken(seconds: float) -> str:
    unit, size = next((each for each in (("day", 86400), ("hour", 3600)) if seconds >= 2 * each[1]), ("minute", 60))
    count = int(seconds // size)
    return f"{count} {unit}{'' if count == 1 else 's'}"
