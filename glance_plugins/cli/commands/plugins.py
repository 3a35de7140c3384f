"""`glance-manage plugins`: what is installed, and whether it can be imported. It reads no config."""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from importlib import metadata

from glance_core.runtime import discovery
from glance_plugins.cli.commands.installed import GROUP as COMMANDS
from glance_plugins.cli.commands.installed import CommandSet, import_failure, installed_commands
from glance_plugins.cli.common import table

HELP = "list the installed plugins, and say why any cannot load"
GROUPS = (*discovery.PUBLIC_GROUPS, *discovery.PRIVATE_GROUPS)


@dataclass(frozen=True)
class Plugin:
    kind: str
    name: str
    distribution: str
    version: str
    error: str | None


def show(*, as_json: bool) -> int:
    """Print the installed plugins, and return the exit status: 1 if any cannot load."""
    with redirect_stdout(sys.stderr):  # a plugin may print while it is imported
        plugins = installed()
    print(json.dumps({"plugins": [asdict(each) for each in plugins]}, indent=2) if as_json else _table(plugins))
    return int(any(each.error for each in plugins))


def installed() -> list[Plugin]:
    everything, commands = metadata.entry_points(), installed_commands()
    plugins = []
    for group in sorted(filter(_resembles_our_groups, everything.groups)):
        entry_points = sorted(everything.select(group=group), key=lambda each: (each.name, _origin(each)))
        for each in entry_points:
            plugins.append(Plugin(group, each.name, *_origin(each), _error(each, entry_points, commands)))
    return plugins


def _resembles_our_groups(group: str) -> bool:
    group = group.lower().replace("-", "_")
    hosts = {each.partition(".")[0] for each in GROUPS}
    return group.partition(".")[0] in hosts or bool(get_close_matches(group, GROUPS, cutoff=0.9))


def _origin(entry_point: metadata.EntryPoint) -> tuple[str, str]:
    distribution = entry_point.dist
    return (distribution.name, distribution.version) if distribution else ("", "")


def _error(
    entry_point: metadata.EntryPoint, of_group: Sequence[metadata.EntryPoint], commands: CommandSet
) -> str | None:
    if entry_point.group not in GROUPS:
        return f"there is no such kind of plugin{discovery.suggestion(entry_point.group, GROUPS)}"
    if rivals := [each for each in of_group if each.name == entry_point.name and each.value != entry_point.value]:
        return f"the name is also taken by {', '.join(_origin(each)[0] for each in rivals)}"
    if entry_point.group == COMMANDS:  # these name a list, and may clash with each other
        return "; ".join(commands.problems.get(entry_point, ())) or None
    try:
        factory = entry_point.load()
    except (Exception, SystemExit) as error:
        return import_failure(entry_point, error)
    if entry_point.group in discovery.PUBLIC_GROUPS and not callable(factory):
        return f"{entry_point.value} is not a class or function; write module:factory"
    return None


def _table(plugins: Sequence[Plugin]) -> str:
    rows = [("Kind", "Name", "Distribution", "Version", "Status")]
    rows += [(each.kind, each.name, each.distribution, each.version, _status(each)) for each in plugins]
    return table(rows)


def _status(plugin: Plugin) -> str:
    return f"FAILED: {plugin.error}" if plugin.error else "ok"
