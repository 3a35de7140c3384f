"""`Budget`: the memory and the slots that one process has for transfers and imports."""

from collections.abc import Callable
from functools import partial

from oslo_config import cfg

from glance_core.runtime import machine
from glance_core.runtime.context import PluginContext
from glance_core.runtime.hooks import Hooks
from glance_core.runtime.threads import PerProcess
from glance_core.runtime.turns import Room, Turns

SMALLEST_BUDGET = 32 << 20
BUDGET_WITH_NO_LIMIT = 512 << 20  # other services may share the machine
MOST_WAITING = 1000

OPTS = [
    cfg.IntOpt(
        "threads", default=128, min=1, help="Uploads and downloads that one worker serves at once; further ones wait."
    ),
    cfg.IntOpt(
        "transfer_wait_timeout",
        default=300,
        min=1,
        help="Seconds that a project's line of waiting uploads or downloads may stand still before they get 503.",
    ),
    cfg.IntOpt(
        "memory_budget",
        min=SMALLEST_BUDGET,
        metavar="BYTES",
        help="Bytes of memory that one worker gives to transfers and imports; further ones wait. By default the "
        "workers share half of the cgroup's limit; with no limit, each has up to 512 MiB.",
    ),
]
POOL_OPTS = [cfg.IntOpt("task_pool_threads", default=16, min=1, help="Imports that one worker runs at once.")]


class Budget:
    """What one process may spend on transfers and imports. Get the service's own with `context.shared(Budget)`.

    `memory_limit` is that of the whole server, in bytes: its cgroup's, or else the machine's.
    """

    def __init__(self, context: PluginContext) -> None:
        self._options, self._imports = context.options(OPTS), context.options(POOL_OPTS, "wsgi").task_pool_threads
        self._processes, self._hooks = 1, context.shared(hooks_of)
        self._turns = PerProcess(lambda: Turns(room_of(self), self._report_wait))
        self.memory_limit = machine.memory_limit()

    @property
    def memory(self) -> int:
        """The bytes that this process has."""
        share = self.memory_limit // 2 // self._processes
        if self.memory_limit == machine.physical_memory():
            share = min(share, BUDGET_WITH_NO_LIMIT)
        return int(self._options.memory_budget or max(share, SMALLEST_BUDGET))

    @property
    def requests(self) -> int:
        """The most uploads and downloads that this process holds, running or waiting."""
        room = room_of(self)
        return room.transfers + room.waiting

    def divide(self, processes: int) -> None:
        """Say how many processes serve under one memory limit. It is for frontends, before they fork."""
        self._processes = processes

    def borrow(self, size: int) -> Callable[[], None] | None:
        """Take spare memory, to go faster for a moment. Return a function to call once when it is free again.

        This never waits. It returns None if there is none to spare, and the work must then do without.
        """
        turns = self._turns.get()
        return partial(turns.repay, size) if turns.lend(size) else None

    def _report_wait(self, work: str, change: int) -> None:
        self._hooks.tell("on_wait", work=work, change=change)


def hooks_of(context: PluginContext) -> Hooks:
    return Hooks()


def turns_of(budget: Budget) -> Turns:
    return budget._turns.get()


def room_of(budget: Budget) -> Room:
    """Return what fits. Of the descriptors, a server's connections get five eighths and the running work the rest."""
    descriptors = machine.descriptor_limit()
    return Room(
        memory=budget.memory,
        transfers=max(min(budget._options.threads, descriptors // 24), 1),
        imports=max(min(budget._imports, descriptors // 64), 1),
        waiting=min(MOST_WAITING, descriptors // 2),
        wait_seconds=budget._options.transfer_wait_timeout,
    )
