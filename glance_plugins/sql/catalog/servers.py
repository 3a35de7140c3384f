"""The record of which releases are serving the database now."""

import socket
from collections.abc import Mapping

from sqlalchemy import Column, Connection, Double, MetaData, String, Table, delete, false, insert, select

from glance_core import Release
from glance_core.errors import Unavailable, one_line
from glance_plugins.sql.connection.database import Database
from glance_plugins.sql.connection.expressions import database_time

# A row for each server process and each schema that it has installed.
servers = Table(
    "glance_core_servers",
    MetaData(),
    Column("id", String(32), primary_key=True),
    Column("owner", String(64), primary_key=True),
    Column("release_name", String(8)),
    Column("host", String(255)),
    Column("expires_at", Double),  # in seconds since 1970
)
_FORGET_AFTER_SECONDS = 24 * 3600


class SqlServers:
    def __init__(self, database: Database, releases: Mapping[str, Release]) -> None:
        self._database, self._releases = database, releases
        self._host = socket.gethostname().encode("ascii", "replace").decode()[:255]

    def announce(self, server_id: str, seconds: float) -> None:
        def work(connection: Connection) -> None:
            now = database_time(connection)
            ours = servers.c.id == server_id
            if connection.execute(servers.update().where(ours).values(expires_at=now + seconds)).rowcount:
                return
            rows = [{"owner": owner, "release_name": str(release)} for owner, release in self._releases.items()]
            connection.execute(insert(servers).values(id=server_id, host=self._host, expires_at=now + seconds), rows)
            dead = select(servers.c.id).where(servers.c.expires_at < now - _FORGET_AFTER_SECONDS)
            if dead_ids := connection.scalars(dead.limit(500)).all():
                connection.execute(delete(servers).where(servers.c.id.in_(dead_ids)))

        self._database.write(work, is_urgent=True)

    def withdraw(self, server_id: str) -> None:
        self._database.write(lambda connection: connection.execute(delete(servers).where(servers.c.id == server_id)))

    def check_writable(self) -> None:
        # It matches no row, so it writes nothing. A read-only database refuses it all the same.
        statement = servers.update().where(false()).values(expires_at=0)
        was_reached = False

        def work(connection: Connection) -> None:
            nonlocal was_reached
            was_reached = True
            connection.execute(statement)

        try:
            self._database.write(work)
        except Unavailable as error:
            failure = Unavailable(f"The database {'refuses to write' if was_reached else 'cannot be reached'}.")
            failure.add_note(one_line(error))
            raise failure from error


def live_servers(connection: Connection, owner: str) -> set[tuple[Release, str]]:
    """Return each release that is being served, paired with each host that runs it."""
    alive = select(servers.c.release_name, servers.c.host).where(
        servers.c.owner == owner, servers.c.expires_at > database_time(connection)
    )
    return {(Release.parse(name), host) for name, host in connection.execute(alive)}
