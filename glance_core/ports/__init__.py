"""What a plugin implements. A released Protocol never gains a member; a request may gain a field."""

from glance_core.model.usage import Quota, Usage, UsageLimit
from glance_core.ports.commands import Command, add_config_arguments
from glance_core.ports.hooks import AnsweredRequest, Event, HookSpecs, StreamTap, hookimpl
from glance_core.ports.imports import Import, ImportMethod, ImportStep, Payload, Stream, Workspace
from glance_core.ports.inspector import Findings, Inspect, Inspection, Inspector, Sampling
from glance_core.ports.jobs import Periodic
from glance_core.ports.policy import PolicyEngine, Rule
from glance_core.ports.series import Series
from glance_core.ports.store import (
    Access,
    Buffering,
    ChecksLocations,
    ChecksReadiness,
    Described,
    Entry,
    Fence,
    FileBacked,
    Listable,
    Read,
    Reader,
    Recoverable,
    Rejectable,
    Stat,
    Store,
    TellsFreeSpace,
    WritableStore,
    Write,
    Writer,
)
from glance_core.ports.upgrades import Phase, RowProgress, SchemaState, UpgradeRunner

__all__ = [
    "Access",
    "AnsweredRequest",
    "Buffering",
    "ChecksLocations",
    "ChecksReadiness",
    "Command",
    "Described",
    "Entry",
    "Event",
    "Fence",
    "FileBacked",
    "Findings",
    "HookSpecs",
    "Import",
    "ImportMethod",
    "ImportStep",
    "Inspect",
    "Inspection",
    "Inspector",
    "Listable",
    "Payload",
    "Periodic",
    "Phase",
    "PolicyEngine",
    "Quota",
    "Read",
    "Reader",
    "Recoverable",
    "Rejectable",
    "RowProgress",
    "Rule",
    "Sampling",
    "SchemaState",
    "Series",
    "Stat",
    "Store",
    "Stream",
    "StreamTap",
    "TellsFreeSpace",
    "UpgradeRunner",
    "Usage",
    "UsageLimit",
    "Workspace",
    "WritableStore",
    "Write",
    "Writer",
    "add_config_arguments",
    "hookimpl",
]
