"""`Families`: one caller's use of them."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Unpack

from glance_core import Glance, Image, Page, Session, Visibility
from glance_core.errors import Conflict, Invalid, NotFound, Unavailable, quoted
from glance_plugins.families import history, promotion, records, retention, settings
from glance_plugins.families.access import Access, target
from glance_plugins.families.hooks import Keeper
from glance_plugins.families.lineup import VISIBILITY_RULES, Lineup, check_no_public_twin
from glance_plugins.families.model import Change, Family, Pruned
from glance_plugins.families.records import FamilyRecord
from glance_plugins.families.settings import FamilySettings
from glance_plugins.families.sources import Sources
from glance_plugins.families.subscription import METHOD, Subscriptions
from glance_plugins.sql import Database, DuplicateKey, Transaction, Transactions

REQUEST_SECONDS = 10  # that a check may hold up its caller
_NARROWEST_FIRST = (Visibility.PRIVATE, Visibility.SHARED, Visibility.COMMUNITY, Visibility.PUBLIC)


class _DryRun(Exception):
    """Rolls the transaction back, and carries its result."""


class Families:
    """The families that a session's caller can reach.

    A name means the caller's own family or, for reading, one of another project. `owner` names the project.
    """

    def __init__(self, glance: Glance, session: Session) -> None:
        self._context, self._session = glance.context, session
        if not self._context.shared(Keeper).is_on:
            raise Unavailable("Families are turned off here, by [plugins] disabled_hooks.")
        self._database, self._transactions = self._context.shared(Database), self._context.shared(Transactions)
        self._access = Access(self._database, session)

    def set(
        self, name: str, /, *, owner: str | None = None, dry_run: bool = False, **changes: Unpack[FamilySettings]
    ) -> Family:
        """Make a family of the project's images of this name, or change one. Settings that are left out stay.

        `promote` is "auto" or "manual". Retention keeps the newest `keep` builds, and those that were current within
        `keep_days`; with neither, all. `visibility` is that of the current build, and narrows the others too.
        `source` is the upstream to follow. With `dry_run`, return what the family would be, and change nothing.
        """
        if (owner := owner or self._session.caller.project_id) is None:
            raise Invalid("A family belongs to a project, and this caller has none.")
        settings.check_name("A family's name", name)
        settings.check_name("The owner", owner)
        settings.check(changes)
        self._access.require("modify_family", owner, name)
        wanted = self._checked(owner, name, changes)
        visibility = wanted.pop("visibility", None)

        def work(transaction: Transaction) -> FamilyRecord:
            found, now = records.lock(transaction, owner, name), time.time()
            family = found or FamilyRecord(owner=owner, name=name, created_at=now, updated_at=now)
            changed = {key: value for key, value in wanted.items() if getattr(family, key) != value}
            family = replace(family, updated_at=now if changed else family.updated_at, **changed)
            if "source" in changed:
                is_polled = family.source is not None and not family.source.get("paused")
                family.checks.next_check, family.checks.is_retry = now if is_polled else None, False
                family.checks.last_error = family.checks.last_error if family.source else None
            told = ", ".join(key if key == "source" and value else f"{key}={value}" for key, value in changed.items())
            if found is None:
                records.save(transaction.connection, family, is_new=True)
                history.note(transaction, family, "create", f"It was made, with {told or 'the defaults'}.")
                promotion.adopt(transaction, family)
            elif changed:
                history.note(transaction, family, "update", f"Its settings changed: {told}.")
            check_no_public_twin(transaction, family, visibility)
            if visibility and (dry_run or family.current_id is None):
                history.note(transaction, family, "update", f"It became {visibility}.")
                family.visibility = str(visibility)
            records.save(transaction.connection, family)
            if dry_run:
                raise _DryRun(self._shown(Lineup(transaction, family)))
            return family

        try:
            family = self._transactions.run(self._session, work)
        except DuplicateKey:  # another request has just made it
            family = self._transactions.run(self._session, work)
        except _DryRun as result:
            shown: Family = result.args[0]
            return shown
        if visibility:
            self._give_visibility(family, Visibility(visibility))
        return self._with_builds(family)

    def get(self, name: str, /, *, owner: str | None = None) -> Family:
        """Return a family with its builds. Raise `NotFound` if the caller can see none of this name."""
        return self._with_builds(self._access.find(name, owner))

    def current(self, name: str, /, *, owner: str | None = None) -> Image:
        """Return the current build. Raise `NotFound` if there is none."""
        tried = None
        while (image_id := self._access.find(name, owner).current_id) not in (None, tried):
            try:
                return self._session.images.get(tried := str(image_id))
            except NotFound:
                continue  # it may have been replaced and deleted meanwhile
        raise NotFound(f"Family {quoted(name)} has no current build.")

    def page(self, *, owner: str | None = None, marker: str | None = None, limit: int | None = None) -> Page[Family]:
        """Return one page of the caller's own families, and of those whose current build it lists, by name."""
        self._session.require("get_families")
        after, size = None, self._page_size(limit)
        if marker is not None:
            name, _, key = marker.partition("/")
            for part in (name, key):
                settings.check_name("Each part of the marker", part)
            after = name, key
        found = list(islice(self._access.listed(owner, after), size + 1))
        next_marker = f"{found[size - 1].name}/{found[size - 1].id}" if 0 < size < len(found) else None
        return Page([self._access.shown(each, {}) for each in found[:size]], next_marker)

    def list(self, *, owner: str | None = None) -> Iterator[Family]:
        """Iterate over all the families that `page` gives."""
        self._session.require("get_families")
        return (self._access.shown(each, {}) for each in self._access.listed(owner, None))

    def history(
        self, name: str, /, *, owner: str | None = None, marker: str | None = None, limit: int | None = None
    ) -> Page[Change]:
        """Return one page of the changes, newest first. Another project sees the promotions, and not who made them."""
        family, size = self._access.find(name, owner), self._page_size(limit)
        changes = self._database.read(partial(history.read, family=family))
        if self._access.is_guest(family):
            promotions = (each for each in changes if each.action in history.PROMOTIONS)
            changes = [replace(each, user_id=None, project_id=None) for each in promotions]
        if marker is not None:
            if not (marker.isascii() and marker.isdigit() and len(marker) < 20):
                raise Invalid(f"The marker {quoted(marker)} is not the id of a change.")
            changes = [each for each in changes if each.id < int(marker)]
        return Page(changes[:size], str(changes[size - 1].id) if 0 < size < len(changes) else None)

    def check(self, name: str, /, *, owner: str | None = None, wait: bool = False) -> Family:
        """Read the source now, also if it is paused, and begin to import what is new.

        The check has ended once the family is no longer `checking`, and then `last_error` tells how. With `wait`, that
        is when this returns. Without, a server finishes it, or a program that has called `keep_recovering`.
        """
        family = self._access.find_to_change(name, owner, "check_family")
        subscriptions, deadline = self._context.shared(Subscriptions), time.monotonic() + REQUEST_SECONDS

        def make_due(transaction: Transaction) -> None:
            now = _locked(transaction, family)
            if now.source is None:
                raise Conflict("The family has no source to check.")
            now.checks.next_check = time.time()
            records.save(transaction.connection, now)

        def checkpoint() -> None:
            if not wait and time.monotonic() > deadline:
                raise Unavailable("The source is slow, so the check goes on in the background.")

        self._transactions.run(self._session, make_due)
        subscriptions.advance(family, checkpoint)
        while wait and self._access.find(name, family.owner).checks.is_under_way:
            time.sleep(0.2)
            subscriptions.advance(family, checkpoint)
        return self._with_builds(family)

    def prune(self, name: str, /, *, owner: str | None = None, dry_run: bool = False) -> Pruned:
        """Delete now, as the caller, the builds that the family no longer keeps. With `dry_run`, only name them."""
        family = self._access.find_to_change(name, owner, "modify_family")
        doomed = self._transactions.read(self._session, lambda it: retention.read_expired(it, _read(it, family)))
        if dry_run:
            return Pruned(deleted=[each.id for each in doomed], spared={})
        return retention.delete(self._session, doomed, lambda: None)

    def delete(self, name: str, /, *, owner: str | None = None) -> None:
        """Delete the family and its history. Its images stay as they are, so the name still resolves."""
        family = self._access.find_to_change(name, owner, "delete_family")

        def work(transaction: Transaction) -> None:
            records.remove(transaction.connection, _locked(transaction, family))
            transaction.announce("family.delete", {"name": family.name, "owner": family.owner})

        self._transactions.run(self._session, work, frees_space=True)

    def _checked(self, owner: str, name: str, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Require the right to all that the family will do in the caller's stead, and return the settings to store."""
        session, wanted = self._session, dict(changes)
        found = self._database.read(partial(records.read, owner=owner, name=name))
        old = found or FamilyRecord(owner=owner, name=name, created_at=0, updated_at=0)
        if "source" in wanted:
            wanted["source"] = settings.with_kept_secrets(wanted["source"], old.source)
        wanted = {key: value for key, value in wanted.items() if value != getattr(old, key)}

        actions = [] if found else ["modify_image"]
        rules = {"keep": old.keep, "keep_days": old.keep_days}
        if rules.keys() & wanted.keys() and any(wanted.get(key, value) is not None for key, value in rules.items()):
            actions.append("delete_image")
        namesakes = self._transactions.read(session, lambda it: it.namesakes(owner, name))
        visibilities = {wanted.get("visibility")}
        if "source" in wanted:
            session.require("set_family_source", target(owner, name))
        if wanted.get("source") is not None:  # whoever chooses the source publishes its builds
            actions.append("add_image")
            if not wanted.get("visibility"):
                visibilities = {old.visibility} if found else {each.visibility for each in namesakes}
        actions += [rule for visibility, rule in VISIBILITY_RULES.items() if visibility in visibilities]
        for action in actions:
            session.require(action, target(owner, name))
            for image in namesakes:
                session.require(action, image)

        if wanted.get("source") is not None:
            if METHOD not in session.imports.methods:
                raise Conflict(f"A source needs {METHOD}, which enabled_import_methods leaves out here.")
            self._context.shared(Sources).check(wanted["source"])
        return wanted

    def _give_visibility(self, family: FamilyRecord, visibility: Visibility) -> None:
        """Give it to the current build, and to each other that is open to more. Go on if one is promoted meanwhile."""
        wider, changed = _NARROWEST_FIRST[_NARROWEST_FIRST.index(visibility) + 1 :], set()
        while True:
            lineup = self._lineup(family)
            due = [each.id for each in lineup.images.values() if each.visibility in wider]
            if (current := lineup.images.get(lineup.family.current_id or "")) and current.visibility is not visibility:
                due = [*(each for each in due if each != current.id), current.id]  # last, so that a retry does the rest
            if not (due := [each for each in due if each not in changed]):
                return
            for image_id in due:
                with suppress(NotFound):
                    self._session.images.update(image_id, visibility=visibility)
            changed.update(due)

    def _with_builds(self, family: FamilyRecord) -> Family:
        return self._shown(self._lineup(family))

    def _lineup(self, family: FamilyRecord) -> Lineup:
        return self._transactions.read(self._session, lambda it: Lineup(it, _read(it, family)))

    def _shown(self, lineup: Lineup) -> Family:
        return self._access.shown(lineup.family, lineup.builds, lineup.images)

    def _page_size(self, limit: int | None) -> int:
        if limit is not None and (type(limit) is not int or limit < 0):
            raise Invalid(f"limit must be a whole number from 0, not {quoted(limit)}.")
        options = self._context.settings
        return min(options.limit_param_default if limit is None else limit, options.api_limit_max)


def _read(transaction: Transaction, family: FamilyRecord) -> FamilyRecord:
    if (now := records.read(transaction.connection, family.owner, family.name)) is None:
        raise NotFound(f"There is no family {quoted(family.name)}.")
    return now


def _locked(transaction: Transaction, family: FamilyRecord) -> FamilyRecord:
    records.lock(transaction, family.owner, family.name)
    return _read(transaction, family)
