"""A family's history, and the notification that goes with each entry."""

import json
import time
from datetime import UTC, datetime

from sqlalchemy import Connection, delete, insert, select

from glance_plugins.families.model import Change
from glance_plugins.families.records import FamilyRecord
from glance_plugins.families.tables import history
from glance_plugins.sql import Transaction

KEPT = 1000
PROMOTIONS = ("promote", "rollback", "fallback")


def note(
    transaction: Transaction,
    family: FamilyRecord,
    action: str,
    reason: str,
    image_id: str | None = None,
    previous_id: str | None = None,
) -> None:
    """Add an entry, and announce it as `family.ACTION`. The family must be saved afterwards."""
    family.changes += 1
    entry = {"action": action, "reason": reason, "image_id": image_id, "previous_id": previous_id}
    entry |= {"user_id": transaction.caller.user_id, "project_id": transaction.caller.project_id}
    row = {"family_id": family.id, "id": family.changes, "details": json.dumps({"time": time.time(), **entry})}
    transaction.connection.execute(insert(history), row)
    if family.changes > KEPT:
        oldest = delete(history).where(history.c.family_id == family.id, history.c.id == family.changes - KEPT)
        transaction.connection.execute(oldest)
    transaction.announce(f"family.{action}", {"name": family.name, "owner": family.owner, **entry})


def read(connection: Connection, family: FamilyRecord) -> list[Change]:
    """Return the entries, newest first."""
    changes = []
    for row in connection.execute(select(history).where(history.c.family_id == family.id).order_by(-history.c.id)):
        entry = json.loads(row.details)
        changes.append(Change(id=row.id, time=datetime.fromtimestamp(entry.pop("time"), UTC), **entry))
    return changes
