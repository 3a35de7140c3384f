"""Healing the copies that downloads have marked, and scrubbing: reading all data to find rot before a user does."""

from collections.abc import Iterator

from glance_core import ports
from glance_core.model import state_machine
from glance_core.model.image import Image
from glance_core.model.integrity import Damage, copy_key, damage_of
from glance_core.model.store_reports import Kind, Outcome, StoreFinding, with_outcome
from glance_core.repair.check import repair_copy
from glance_core.repair.copies import fault_of
from glance_core.repair.inventory import BATCH
from glance_core.repair.orphans import why_down
from glance_core.repair.run import Run

FIRST_PAUSE, LONGEST_PAUSE = 5, 86400  # seconds before a copy that could not be healed is tried again


def heal_marked(run: Run) -> Iterator[StoreFinding]:
    integrity = run.call.repository.integrity
    for mark in integrity.marks(only_due=True, limit=BATCH):
        run.meter.step()
        if (image := run.images.get(mark.image_id)) and run.is_busy(image):
            continue
        finding = _heal(run, image, mark)
        if finding is None or finding.outcome is Outcome.DONE:
            integrity.unmark(mark.image_id, mark.copy_key)
        else:
            integrity.postpone(mark, min(FIRST_PAUSE << min(mark.tries, 20), LONGEST_PAUSE))
        if finding is not None:
            yield finding


def _heal(run: Run, image: Image | None, mark: Damage) -> StoreFinding | None:
    """Judge a marked copy by the recorded hash, and replace it if it is bad. Return None if it is good or gone."""
    if image is None or image.status not in state_machine.WITH_DATA:
        return None
    location = next((each for each in image.locations if copy_key(each) == mark.copy_key), None)
    if location is None:
        return None
    fault = fault_of(run, image, location, verify=True)
    if fault is None and mark.kind is Kind.WRONG_HASH:  # then the fast digest may be what is wrong
        run.call.repository.integrity.forget_digest(image.id)
    if fault is None or fault.kind is Kind.UNREACHABLE:
        return fault
    backend = run.stores.holder(location)
    if isinstance(backend.driver, ports.Listable) and (reason := why_down(run, backend.info.id, backend.driver)):
        return with_outcome(fault, Outcome.LEFT, reason)
    return repair_copy(run, fault, image, location)


def scrub_due(run: Run, seconds: float) -> Iterator[StoreFinding]:
    integrity, done = run.call.repository.integrity, set()
    while batch := [each for each in integrity.unscrubbed(seconds, limit=BATCH) if each not in done]:
        for image_id in batch:
            image = run.images.get(image_id)
            for location in image.locations if image else ():
                assert image is not None
                if fault := fault_of(run, image, location, verify=True):
                    integrity.mark(damage_of(image, location, fault.store, fault.kind))
                    yield fault
            integrity.note_scrubbed(image_id)
            done.add(image_id)
            run.meter.step()
