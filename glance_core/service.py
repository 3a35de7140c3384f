"""The way in: `Glance`, a service, and `Session`, one caller's use of it."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Self, TypeVar

from glance_core.errors import ConfigError, GlanceError
from glance_core.fetch.downloader import Downloader
from glance_core.images.api import Images
from glance_core.images.scrubber import Scrubber
from glance_core.imports.api import Imports
from glance_core.info import Info
from glance_core.jobs import Jobs, Scheduler
from glance_core.locations.api import Locations
from glance_core.members import Members
from glance_core.model.caller import Caller
from glance_core.model.image import Image
from glance_core.model.member import Member
from glance_core.monitor import Monitor
from glance_core.ports import AnsweredRequest, Periodic
from glance_core.ports.repository import served_project
from glance_core.readiness import Readiness
from glance_core.recovery import Presence, core_jobs, recover, sweep_staging
from glance_core.repair.api import Storage
from glance_core.runtime import hooks
from glance_core.runtime.assembly import Assembly, open_repository, upgrade_runner
from glance_core.runtime.context import PluginContext, loader_of
from glance_core.runtime.review.findings import log_findings
from glance_core.runtime.review.known import plugins_without_lists
from glance_core.tasks import Tasks
from glance_core.work.call import Call

Service = TypeVar("Service", bound="Glance")


class Session:
    """What one caller can do. It is cheap to make and holds nothing that needs closing."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.caller = call.caller

    @cached_property
    def images(self) -> Images:
        return Images(self._call)

    @cached_property
    def imports(self) -> Imports:
        return Imports(self._call)

    @cached_property
    def locations(self) -> Locations:
        return Locations(self._call)

    @cached_property
    def members(self) -> Members:
        return Members(self._call)

    @cached_property
    def tasks(self) -> Tasks:
        return Tasks(self._call)

    @cached_property
    def scrubber(self) -> Scrubber:
        return Scrubber(self._call)

    @cached_property
    def storage(self) -> Storage:
        return Storage(self._call)

    @cached_property
    def info(self) -> Info:
        return Info(self._call)

    @property
    def is_admin(self) -> bool:
        """The verdict of the rule `context_is_admin`, asked once per session."""
        return self._call.access.viewer.is_admin

    def decide(self, action: str, targets: Sequence[Mapping[str, object]]) -> Sequence[bool]:
        """Ask the policy engine about each target. It is for plugins with use cases of their own."""
        return self._call.access.decide(action, targets)

    def require(self, action: str, target: Mapping[str, object] | Image | None = None) -> None:
        """Raise `Forbidden` unless the policy rule allows this. With no target, that is the caller's own project."""
        if isinstance(target, Image):
            target = self.policy_target(target)
        self._call.access.require(action, {"project_id": self.caller.project_id} if target is None else target)

    def allows(self, action: str, image: Image) -> bool:
        """Return whether the policy rule allows this for the image."""
        return self._call.allows(action, image)

    def policy_target(self, image: Image) -> Mapping[str, object]:
        """Return an image as policy rules see it, for `decide`."""
        return self._call.access.target(image)

    def announce(self, name: str, subject: Mapping[str, object] | Image | Member) -> None:
        """Tell the hooks of something that has been committed. It is for plugins with use cases of their own."""
        self._call.announce(name, subject)


class Glance:
    """An image service. Threads may share it, and a process may hold several.

    It takes over `context`, and closes it with itself. Start-up problems raise `ConfigError`.
    """

    def __init__(self, context: PluginContext) -> None:
        self.context = context
        self._closing = threading.RLock()
        self._built: Assembly | None = None
        self._jobs: Scheduler | None = None
        loader = loader_of(context)
        loader.shared[Glance] = self  # what a plugin gets from `context.shared(Glance)`
        with _closed_on_error(context):
            context.shared(Downloader)  # now, so that a bad option of its own stops start-up
            self._built = assembly = Assembly.build(context)
            assembly.hooks.register(context.load_all(hooks.GROUP))
            nobody = Call(assembly, Caller(), unrestricted=False)
            assembly.repository.attach(partial(assembly.hooks.call, "write_image"), nobody)
            of_core = core_jobs(self._operator(), loader.own(Presence(assembly)))
            of_plugins = _jobs_of_plugins(assembly)
            self._jobs = loader.own(Scheduler(assembly, self, [*of_core, *of_plugins]))
            self._jobs_of_plugins = [job.name for job in of_plugins]
            self._readiness = Readiness(self._operator())
            assembly.check_schema()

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
            glance._assembly.repository.disconnect()
        return _reviewed(glance)

    @classmethod
    def from_config(cls, *paths: str | os.PathLike[str]) -> Self:
        """Open a deployment from its config files or folders. This never changes the schema."""
        return _reviewed(cls(PluginContext.from_config(*paths)))

    @property
    def jobs(self) -> Jobs:
        """The periodic jobs, to list them or to run one now."""
        return Jobs(self._scheduler)

    @cached_property
    def monitor(self) -> Monitor:
        """Where plugins and frontends report what they measure."""
        return Monitor(self._assembly.hooks)

    def readiness(self) -> dict[str, str | None]:
        """Return, for `database`, `store` and each part that a plugin adds, why it cannot be used; None if it can.

        Verdicts are kept for a few seconds, and this returns within `[readiness] timeout_seconds`.
        """
        self._assembly.check_open()
        return self._readiness.causes()

    def acting_as(self, caller: Caller, *, while_waiting: Callable[[], None] | None = None) -> Session:
        """Act under the policy, visibility and property protections that apply to `caller`.

        With `while_waiting`, uploads and downloads wait for their project's turn, as a server's must. It is called
        twice a second meanwhile, and raises to give up. A wait that takes too long raises `Overloaded`.
        """
        served_project.set(caller.project_id)
        return Session(Call(self._assembly, caller, unrestricted=False, while_waiting=while_waiting))

    def as_admin(self, project_id: str = "admin", *, user_id: str = "admin") -> Session:
        """Act as the operator, whom no policy rule restricts. New images belong to `project_id`.

        `user_id` is whom tasks and notifications name.
        """
        return Session(self._operator(project_id, user_id))

    def recover(self) -> int:
        """Undo the uploads and imports, and finish the deletes, of workers that died. Return how many there were."""
        call = self._operator()
        recovered = recover(call, call.repository.leases.expired())
        sweep_staging(call)
        return recovered

    def keep_recovering(self) -> None:
        """Run the periodic jobs on threads until `close`, as a server does.

        They recover the work of dead workers, keep this release on record for upgrades, and do what plugins bring.
        Cheap to repeat; call it again after a fork.
        """
        self._assembly.check_open()
        self._scheduler.start()

    def review_config(self) -> None:
        """Log each option and section that nothing reads, once. A frontend calls it when it has made its plugins."""
        self.context.shared(log_findings)

    def report_request(self, request: AnsweredRequest) -> None:
        """Tell the hooks of an answered request. It is for frontends."""
        self._assembly.hooks.tell("on_request", request=request)

    def close(self, timeout: float | None = None) -> None:
        """Wait for the imports that this process runs; after `timeout` seconds, stop them and roll them back.

        From then on the service and its sessions raise `Unavailable`. Another thread may call this meanwhile, with a
        shorter `timeout`.
        """
        scheduler = self._scheduler
        with ExitStack() as stack:
            stack.callback(self._close_plugins)
            scheduler.stop(self._jobs_of_plugins)  # first, because they may start imports
            self._assembly.task_pool.get().drain(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _assembly(self) -> Assembly:
        if self._built is None:
            raise ConfigError("a plugin uses the service while it is built from that plugin; keep it for later use")
        return self._built

    @property
    def _scheduler(self) -> Scheduler:
        if self._jobs is None:
            raise ConfigError("a plugin's factory asks for the jobs, which are known only once every plugin is made")
        return self._jobs

    def _close_plugins(self) -> None:
        with self._closing:
            try:
                self.context.close()
            finally:
                self._assembly.closed.set()  # last, because a plugin may use the service as it closes

    def _operator(self, project_id: str = "admin", user_id: str = "admin") -> Call:
        caller = Caller(project_id=project_id, user_id=user_id, roles={"admin", "member", "reader"})
        return Call(self._assembly, caller, unrestricted=True)


def _reviewed(glance: Service) -> Service:
    if not plugins_without_lists("glance_wsgi."):  # what those read is known only once the frontend has made them
        glance.review_config()
    return glance


def _jobs_of_plugins(assembly: Assembly) -> list[Periodic]:
    try:
        answers = assembly.hooks.call("periodic_jobs")
        return [job for answer in answers for job in (answer if isinstance(answer, Iterable) else [answer])]
    except GlanceError:
        raise
    except Exception as error:
        raise ConfigError(f"a plugin's periodic_jobs failed: {error!r}") from error


@contextmanager
def _closed_on_error(context: PluginContext) -> Iterator[None]:
    try:
        yield
    except BaseException:
        context.close()
        raise
