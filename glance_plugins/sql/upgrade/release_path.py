"""Which releases of a schema an upgrade passes through, and so what "one step" means for it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from glance_core import Release
from glance_plugins.sql.upgrade.schemas import Schema


@dataclass(frozen=True)
class ReleasePath:
    """The releases that have an expand, a migrate and a contract phase, in order.

    If all of a schema's releases are dated, each half year is one. Otherwise only those that its history names are.
    """

    releases: Sequence[Release]
    is_dated: bool

    @classmethod
    def of(cls, schema: Schema, recorded: Collection[Release] = ()) -> Self:
        """Work out the path. `recorded` are the releases that the database has begun, which may be later ones."""
        migrating = {each.release for each in schema.data_migrations}
        named = {*(each.release for each in schema.revisions), *migrating, *schema.steps, *recorded}
        if all(each.is_dated for each in (*named, schema.release)):
            releases = [min((each.release for each in schema.revisions), default=schema.release)]
            while releases[-1] < schema.release:
                releases.append(releases[-1].next())
            return cls(releases, is_dated=True)
        last = max(named, default=None)
        # The release after a data migration may read the new form alone, so its expansion must wait for the last row.
        if last is None or (last in migrating and _without_patch(schema.release) > last):
            named.add(schema.release)
        return cls(sorted(named), is_dated=False)

    def after(self, release: Release) -> Release | None:
        """Return the release that is one step later, or None if none is known."""
        if self.is_dated and release.is_dated:
            return release.next()
        return next((each for each in self.releases if each > release), None)

    def is_beyond_one_step(self, start: Release, end: Release) -> bool:
        following = self.after(start)
        return following is not None and following < end


def _without_patch(release: Release) -> Release:
    return Release(release.year, release.half)
