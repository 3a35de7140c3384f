"""The way in: a service, and one caller's session with it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Self

from glance_core.images.api import Images
from glance_core.images.scrubber import Scrubber
from glance_core.imports.api import Imports
from glance_core.info import Info
from glance_core.locations.api import Locations
from glance_core.members import Members
from glance_core.model.caller import Caller
from glance_core.ports import Event
from glance_core.recovery import Recovery
from glance_core.repair.api import Storage
from glance_core.runtime.assembly import Parts, open_repository
from glance_core.runtime.context import PluginContext
from glance_core.runtime.daemon import Daemon
from glance_core.runtime.upgrades import upgrade_runner
from glance_core.services.watch import show_presence, watch_leases
from glance_core.tasks import Tasks
from glance_core.work.access import Access


class Session:
    """What one caller can do. It is cheap to make and holds nothing that needs closing."""

    def __init__(self, parts: Parts, access: Access) -> None:
        self._parts, self._access = parts, access
        self.caller = access.caller
        self.images = Images(parts, access)
        self.imports = Imports(parts, access)
        self.locations = Locations(parts, access)
        self.members = Members(parts, access)
        self.tasks = Tasks(parts, access)
        self.scrubber = Scrubber(parts, access)
        self.storage = Storage(parts, access)
        self.info = Info(parts, access)

    @property
    def is_admin(self) -> bool:
        """The verdict of the rule `context_is_admin`, asked once per session."""
        return self._access.viewer.is_admin

    def decide(self, action: str, targets: Sequence[Mapping[str, object]]) -> Sequence[bool]:
        """For plugins with use cases of their own: ask the policy engine about each target."""
        return self._access.decide(action, targets)

    def announce(self, name: str, subject: Mapping[str, object]) -> None:
        """For plugins with use cases of their own: tell the hooks of something that has been committed."""
        self._parts.hooks.announce(Event(name=name, caller=self.caller, subject=subject))


class Glance:
    """An image service. Threads may share it, and a process may hold several.

    It takes over `context`, and closes it with itself. Start-up problems raise `ConfigError`.
    """

    def __init__(self, context: PluginContext) -> None:
        self.context = context
        context._shared[Glance] = self  # what a plugin gets from `context.shared(Glance)`
        with _closed_on_error(context):
            self._parts = Parts.assemble(context)
        # Two threads, for recovery may be busy with a store for longer than the record of presence lasts.
        self._presence = context._own(Daemon("presence", partial(show_presence, self._parts)))
        self._watch = context._own(Daemon("recovery", partial(watch_leases, self._parts, self._recovery)))

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Self:
        """Open the catalog in a folder, creating, upgrading or recovering it as needed: SQLite and a file store."""
        context = PluginContext.local(folder)
        with _closed_on_error(context):
            if context.shared(open_repository).missing_schemas():
                upgrade_runner(context).sync()
        glance = cls(context)
        with _closed_on_error(context):
            glance.recover()
            glance._parts.repository.disconnect()
        return glance

    @classmethod
    def from_config(cls, *paths: str | os.PathLike[str]) -> Self:
        """Open a deployment from its config files or folders. This never changes the schema."""
        return cls(PluginContext.from_config(*paths))

    def acting_as(self, caller: Caller) -> Session:
        """Act under the policy, visibility and property protections that apply to `caller`."""
        return Session(self._parts, Access(self._parts, caller, unrestricted=False))

    def as_admin(self, project_id: str = "admin") -> Session:
        """Act as the operator, whom no policy rule restricts. New images belong to `project_id`."""
        return Session(self._parts, self._operator(project_id))

    def recover(self) -> int:
        """Undo the uploads and imports, and finish the deletes, of workers that died. Return how many there were."""
        recovery = self._recovery()
        recovered = recovery.recover(self._parts.repository.leases.expired())
        recovery.sweep_staging()
        return recovered

    def keep_recovering(self) -> None:
        """Until `close`, recover on a thread and keep this release on record for upgrades, as a server does.

        Cheap to repeat; call it again after a fork.
        """
        self._presence.start()
        self._watch.start()

    def close(self, timeout: float | None = None) -> None:
        """Wait for the imports that this process runs; after `timeout` seconds, stop them and roll them back."""
        try:
            self._parts.jobs.drain(timeout)
        finally:
            self.context.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _operator(self, project_id: str = "admin") -> Access:
        caller = Caller(project_id=project_id, user_id="admin", roles={"admin", "member", "reader"})
        return Access(self._parts, caller, unrestricted=True)

    def _recovery(self) -> Recovery:
        return Recovery(self._parts, self._operator())


@contextmanager
def _closed_on_error(context: PluginContext) -> Iterator[None]:
    try:
        yield
    except BaseException:
        context.close()
        raise
