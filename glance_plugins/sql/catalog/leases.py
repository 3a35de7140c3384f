"""The lease repository. Expiry goes by the database's clock, so the nodes' clocks need not agree."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Double,
    MetaData,
    Row,
    String,
    Table,
    Text,
    delete,
    insert,
    select,
    update,
)

from glance_core import Location
from glance_core.ports.repository import Action, Lease, LeaseLost, LeaseWrite, Work
from glance_plugins.sql.catalog.url_cipher import UrlCipher
from glance_plugins.sql.connection.database import Database
from glance_plugins.sql.connection.expressions import database_time

leases = Table(
    "glance_core_leases",
    MetaData(),
    Column("id", String(36), primary_key=True),
    Column("holder", String(32)),
    Column("work", String(30)),
    Column("image_id", String(36)),
    Column("expires_at", Double),  # in seconds since 1970
    Column("details", Text),
)

# Kinds of work that a later release adds are for its own workers to recover.
_OF_KNOWN_WORK = select(leases).where(leases.c.work.in_([str(work) for work in Work]))


class SqlLeases:
    def __init__(self, database: Database, cipher: UrlCipher) -> None:
        self._database, self._cipher = database, cipher

    def write(self, write: LeaseWrite) -> None:
        self._database.write(
            lambda connection: write_lease(connection, write, self._cipher), frees_space=frees_space(write)
        )

    def renew(self, holders: Collection[str], seconds: float) -> Sequence[Lease]:
        def work(connection: Connection) -> list[Lease]:
            # By key, so that MySQL locks these rows and no others.
            found = connection.scalars(select(leases.c.id).where(leases.c.holder.in_(holders))).all()
            ours = leases.c.id.in_(found) & leases.c.holder.in_(holders)
            connection.execute(update(leases).where(ours).values(expires_at=database_time(connection) + seconds))
            return [
                _lease(row, self._cipher) for row in connection.execute(select(leases).where(ours).with_for_update())
            ]

        return self._database.write(work, frees_space=True, is_urgent=True)  # it confirms a delete's fence

    def swap(self, old: Lease, new: Lease, *, only_if_expired: bool) -> bool:
        def work(connection: Connection) -> bool:
            found = select(leases).where(_held(old)).with_for_update()
            if only_if_expired:
                found = found.where(leases.c.expires_at < database_time(connection))
            if [_lease(row, self._cipher) for row in connection.execute(found)] != [old]:
                return False
            connection.execute(update(leases).where(_held(old)).values(_row(connection, new, self._cipher)))
            return True

        return self._database.write(work, frees_space=True)  # to undo work, or to finish a delete

    def expired(self) -> Sequence[Lease]:
        def work(connection: Connection) -> list[Lease]:
            found = _OF_KNOWN_WORK.where(leases.c.expires_at < database_time(connection))
            return [_lease(row, self._cipher) for row in connection.execute(found.order_by(leases.c.expires_at))]

        return self._database.read(work)

    def of_image(self, image_id: str) -> Sequence[Lease]:
        return self._database.read(lambda connection: read_leases(connection, image_id, self._cipher))

    def of_work(self, work: Work) -> Sequence[Lease]:
        found = select(leases).where(leases.c.work == str(work))
        return self._database.read(lambda connection: [_lease(row, self._cipher) for row in connection.execute(found)])


def read_leases(connection: Connection, image_id: str, cipher: UrlCipher) -> list[Lease]:
    return [_lease(row, cipher) for row in connection.execute(_OF_KNOWN_WORK.where(leases.c.image_id == image_id))]


def frees_space(write: LeaseWrite | None) -> bool:
    return write is not None and write.lease.work in (Work.DELETE, Work.REMOVE)


def write_lease(connection: Connection, write: LeaseWrite, cipher: UrlCipher) -> None:
    lease = write.lease
    row = _row(connection, lease, cipher)
    if write.action is Action.TAKE:
        connection.execute(insert(leases).values(row))
        return
    statement = delete(leases) if write.action is Action.END else update(leases).values(row)
    if not connection.execute(statement.where(_held(lease))).rowcount:
        raise LeaseLost


def _held(lease: Lease) -> ColumnElement[bool]:
    return (leases.c.id == lease.id) & (leases.c.holder == lease.holder)


def _details(lease: Lease, cipher: UrlCipher) -> str:
    names = ("seconds", "stores", "committing", "is_done", "takeovers")
    locations = [[cipher.encrypt(each.url), each.store] for each in lease.locations]
    return json.dumps({**{name: getattr(lease, name) for name in names}, "locations": locations})


def _row(connection: Connection, lease: Lease, cipher: UrlCipher) -> dict[str, object]:
    return {
        "id": lease.id,
        "holder": lease.holder,
        "work": str(lease.work),
        "image_id": lease.image_id,
        "expires_at": database_time(connection) + lease.seconds,
        "details": _details(lease, cipher),
    }


def _lease(row: Row[Any], cipher: UrlCipher) -> Lease:
    details = json.loads(row.details)
    return Lease(
        id=row.id,
        holder=row.holder,
        work=Work(row.work),
        image_id=row.image_id,
        seconds=details["seconds"],
        stores=tuple(details["stores"]),
        committing=tuple(details["committing"]),
        is_done=details["is_done"],
        takeovers=details["takeovers"],
        locations=tuple(Location(cipher.decrypt(url), {"store": store}) for url, store in details.get("locations", ())),
    )
