"""Which family a name means to a caller, and what the caller may see of it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import compress

from sqlalchemy import ColumnElement, exists, false, or_, select

from glance_core import Filter, Image, MemberStatus, Session, Visibility, redacted_document
from glance_core.errors import Conflict, Forbidden, NotFound, quoted
from glance_plugins.families import records, retention
from glance_plugins.families.model import Build, BuildState, Family
from glance_plugins.families.records import BuildRecord, FamilyRecord
from glance_plugins.families.tables import families
from glance_plugins.sql import Database, baseline, equals, following

_BATCH = 200


class Access:
    def __init__(self, database: Database, session: Session) -> None:
        self._database, self._session, self._project = database, session, session.caller.project_id

    def is_guest(self, family: FamilyRecord) -> bool:
        return family.owner != self._project and not self._session.is_admin

    def find(self, name: str, owner: str | None) -> FamilyRecord:
        """Return the caller's own family of this name, or else the public one, or else one that it can see."""
        own = owner or self._project
        found = self._database.read(partial(records.read, owner=own, name=name)) if own else None
        if found and self._may_read(found):
            return found
        choice = [] if found or owner else self._of_others(name)
        if len(choice) > 1:
            raise Conflict(f"Several projects have a family {quoted(name)}; give the owner of the one that you mean.")
        if not choice:
            raise NotFound(f"There is no family {quoted(name)}.")
        return choice[0]

    def find_to_change(self, name: str, owner: str | None, action: str) -> FamilyRecord:
        family = self.find(name, owner)
        if owner is None and family.owner != self._project:
            hint = " To change it, give that as its owner." if self._session.is_admin else ""
            raise Forbidden(f"The family belongs to project {quoted(family.owner)}.{hint}")
        self.require(action, family.owner, name)
        return family

    def require(self, action: str, owner: str, name: str) -> None:
        """Raise `Forbidden` unless the caller may change the family so. Only its project and admins ever may."""
        if self._session.caller.read_only:
            raise Forbidden("This caller has read-only access.")
        if owner != self._project and not self._session.is_admin:
            raise Forbidden("Only the family's project or an admin may change it.")
        self._session.require(action, target(owner, name))

    def listed(self, owner: str | None, after: tuple[str, str] | None) -> Iterator[FamilyRecord]:
        """Yield the caller's own families and those whose current build it lists, by name."""
        conditions = [equals(families.c.owner, owner)] if owner else []
        if not self._session.is_admin:
            is_own = equals(families.c.owner, self._project) if self._project else false()
            conditions.append(or_(is_own, families.c.visibility == "public", self._is_member()))
        keys = [(families.c.name, "asc"), (families.c.id, "asc")]
        statement = select(families).where(*conditions).order_by(families.c.name, families.c.id).limit(_BATCH)
        while True:
            rest = statement.where(following(keys, after)) if after else statement
            rows = self._database.read(lambda connection: connection.execute(rest).all())  # noqa: B023
            batch = [each for each in map(records.from_row, rows) if owner in (None, each.owner)]
            foreign = [each.current_id for each in batch if each.current_id and self.is_guest(each)]
            seen = {each.id for each in self._session.images.list(Filter("id", "in", foreign))} if foreign else set()
            batch = [each for each in batch if each.current_id in seen or not self.is_guest(each)]
            yield from compress(batch, self._session.decide("get_family", [target(it.owner, it.name) for it in batch]))
            if len(rows) < _BATCH:
                return
            after = rows[-1].name, rows[-1].id

    def shown(
        self, family: FamilyRecord, builds: Mapping[str, BuildRecord], images: Mapping[str, Image] | None = None
    ) -> Family:
        """Return the family as the caller may see it."""
        images, checks, is_guest = images or {}, family.checks, self.is_guest(family)
        expired = {each.id for each in retention.expired(family, builds, images)}
        shown = [
            Build(
                id=image.id,
                state=builds[image.id].state or BuildState.CANDIDATE,
                status=image.status,
                version=builds[image.id].version,
                protected=image.protected,
                created_at=image.created_at,
                expired=image.id in expired,
            )
            for image in reversed(list(images.values()))
            if image.id in builds and (image.id == family.current_id or not is_guest)
        ]
        return Family(
            name=family.name,
            owner=family.owner,
            promote=family.promote,
            keep=family.keep,
            keep_days=family.keep_days,
            visibility=Visibility(family.visibility) if family.visibility else None,
            current=family.current_id,
            created_at=datetime.fromtimestamp(family.created_at, UTC),
            updated_at=datetime.fromtimestamp(family.updated_at, UTC),
            builds=sorted(shown, key=lambda each: builds[each.id].number or float("inf"), reverse=True),
            source=None if is_guest else redacted_document(family.source),
            checking=checks.is_under_way and not is_guest,
            last_check=None if is_guest else _time(checks.last_check),
            last_success=None if is_guest else _time(checks.last_success),
            last_error=None if is_guest else checks.last_error,
            next_check=None if is_guest else _time(checks.next_check),
        )

    def _of_others(self, name: str) -> list[FamilyRecord]:
        """Return the best of other projects' families. Anyone can offer one, so none stands in for a public one."""
        conditions = [equals(families.c.name, name)]
        if not self._session.is_admin:
            conditions.append(or_(families.c.visibility.in_(["public", "community"]), self._is_member()))
        found = self._database.read(lambda connection: records.find(connection, *conditions))
        found = [each for each in found if each.name == name]
        readable = list(filter(self._may_read, [each for each in found if each.visibility == "public"] or found))
        return [each for each in readable if self._has_accepted(each)] or readable

    def _may_read(self, family: FamilyRecord) -> bool:
        if not self._session.decide("get_family", [target(family.owner, family.name)])[0]:
            return False
        if self.is_guest(family):
            try:
                self._session.images.get(family.current_id or "")
            except NotFound:
                # Its build may have been replaced and deleted since the family was read.
                now = self._database.read(partial(records.read, owner=family.owner, name=family.name))
                return now is not None and now.current_id != family.current_id and self._may_read(now)
        return True

    def _has_accepted(self, family: FamilyRecord) -> bool:
        with suppress(NotFound):
            member = self._session.members.get(family.current_id or "", self._project or "")
            return member.status is MemberStatus.ACCEPTED
        return False

    def _is_member(self) -> ColumnElement[bool]:
        """Match at least the families whose current build is shared with the caller."""
        members = baseline.image_members.c
        return exists().where(members.image_id == families.c.current_id, equals(members.member, self._project or ""))


def target(owner: str, name: str) -> dict[str, object]:
    """Return a family as policy rules see it."""
    return {"project_id": owner, "owner": owner, "name": name}


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
