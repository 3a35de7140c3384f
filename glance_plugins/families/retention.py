"""Deleting the builds that a family no longer keeps."""

import time
from collections.abc import Callable, Mapping

from glance_core import Image, Session, get_logger
from glance_core.errors import DataInUse, GlanceError, NotFound, one_line
from glance_plugins.families.lineup import Lineup
from glance_plugins.families.model import BuildState, Pruned
from glance_plugins.families.records import BuildRecord, FamilyRecord
from glance_plugins.sql import Transaction

LOG = get_logger(__name__)


def expired(family: FamilyRecord, builds: Mapping[str, BuildRecord], images: Mapping[str, Image]) -> list[Image]:
    """Return the builds that no rule keeps, oldest first. Only those count that have had data."""
    if family.keeps_all:
        return []
    if (shown := images.get(family.current_id or "")) and shown.os_hash_algo and not shown.os_hash_value:
        return []  # its location is still being read, and may prove unsafe
    counted = [each for each in builds.values() if each.state and each.number and each.image_id in images]
    counted.sort(key=lambda each: each.number or 0)
    current = builds.get(family.current_id or "")

    def is_kept(build: BuildRecord) -> bool:
        image = images[build.image_id]
        if build is current or image.protected or not image.os_hidden:
            return True
        if family.keep_days is None:
            return False
        is_newer = current is None or (build.number or 0) > (current.number or 0)
        is_waiting = build.state is BuildState.CANDIDATE and is_newer
        return is_waiting or time.time() < (build.idle_since or 0) + family.keep_days * 86400

    return [images[each.image_id] for each in counted[: -family.keep if family.keep else None] if not is_kept(each)]


def read_expired(transaction: Transaction, family: FamilyRecord) -> list[Image]:
    """Return the same from the database. A family that keeps all its builds may have many, and none is read."""
    if family.keeps_all:
        return []
    lineup = Lineup(transaction, family)
    return expired(family, lineup.builds, lineup.images)


def delete(session: Session, doomed: list[Image], checkpoint: Callable[[], None]) -> Pruned:
    """Delete each build, unless it has been promoted, protected or moved since it was chosen."""
    deleted, spared = [], {}
    for image in doomed:
        checkpoint()

        def is_as_chosen(now: Image, chosen: Image = image) -> bool:
            return now.os_hidden and (now.owner, now.name) == (chosen.owner, chosen.name)

        try:
            session.images.delete(image, only_if=is_as_chosen)
            deleted.append(image.id)
        except NotFound:
            pass
        except GlanceError as error:
            log = LOG.info if isinstance(error, DataInUse) else LOG.warning
            log("Retention spares image %s for now: %s", image.id, one_line(error))
            spared[image.id] = str(error)
    return Pruned(deleted=deleted, spared=spared)
