"""The metrics of families. Those by name cover only public and subscribed families, which admins make."""

from collections.abc import Callable

from sqlalchemy import Connection, select

from glance_core import Glance
from glance_core.ports import Series
from glance_plugins.families import history, records
from glance_plugins.families.tables import families
from glance_plugins.sql import Database, baseline

CHECKS = Series(
    "glance_subscription_checks_total",
    "Checks of families' sources that have ended.",
    kind="counter",
    labels=["result"],
    from_zero=[("success",), ("failure",)],
)
PROMOTIONS = Series(
    "glance_family_promotions_total",
    "Changes of a family's current build.",
    kind="counter",
    labels=["action"],
    from_zero=[(each,) for each in history.PROMOTIONS],
)
_IS_SUBSCRIBED = families.c.due_at.is_not(None)

Values = dict[tuple[str, ...], float]


def all_series(database: Database) -> list[Series]:
    def gauge(name: str, text: str, read: Callable[[Connection], Values]) -> Series:
        def values(glance: Glance) -> Values:
            return database.read(read)

        return Series(name, text, kind="gauge", labels=["family", "project"], read=values)

    return [
        CHECKS,
        PROMOTIONS,
        gauge(
            "glance_subscription_last_success_timestamp_seconds",
            "When a family's source was last checked with success; 0 if never.",
            _last_successes,
        ),
        gauge(
            "glance_family_current_created_timestamp_seconds",
            "When the current build of a public or subscribed family was created; 0 if it has none.",
            _creations,
        ),
    ]


def _last_successes(connection: Connection) -> Values:
    return {(it.name, it.owner): it.checks.last_success or 0 for it in records.find(connection, _IS_SUBSCRIBED)}


def _creations(connection: Connection) -> Values:
    images = baseline.images
    found = (
        select(families.c.name, families.c.owner, images.c.created_at)
        .outerjoin_from(families, images, images.c.id == families.c.current_id)
        .where(_IS_SUBSCRIBED | (families.c.visibility == "public"))
    )
    return {(name, owner): time.timestamp() if time else 0 for name, owner, time in connection.execute(found)}
