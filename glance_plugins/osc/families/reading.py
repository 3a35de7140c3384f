"""The commands that change nothing."""

from argparse import ArgumentTypeError, Namespace
from typing import Any

from osc_lib.command import command

from glance_plugins.osc.families.api import Families, add_family_arguments
from glance_plugins.osc.families.view import Fields, fields
from glance_plugins.osc.projects import add_project_options
from glance_plugins.osc.terminal import Table, table

_FAMILY_COLUMNS = {
    "Name": "name",
    "Current": "current",
    "Project": "owner",
    "Visibility": "visibility",
    "Source": "kind",
    "Last Success": "last_success",
    "Last Error": "last_error",
}
_HISTORY_COLUMNS = {
    "Time": "time",
    "Action": "action",
    "Image": "image_id",
    "Previous": "previous_id",
    "User": "user_id",
    "Project": "project_id",
    "Reason": "reason",
}


class ListFamilies(command.Lister):
    """List image families"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add_project_options(parser)
        return parser

    def take_action(self, arguments: Namespace) -> Table:
        families = Families(self.app.client_manager, arguments).every()
        return table(arguments, _FAMILY_COLUMNS, [each | {"kind": _kind(each.get("source"))} for each in families])


class ShowFamily(command.ShowOne):
    """Show an image family and its builds"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add_family_arguments(parser)
        return parser

    def take_action(self, arguments: Namespace) -> Fields:
        return fields(arguments, Families(self.app.client_manager, arguments).get(arguments.name))


class FamilyHistory(command.Lister):
    """List who changed an image family and why, newest first"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add_family_arguments(parser)
        parser.add_argument("--limit", metavar="<count>", type=_limit, help="List only so many entries")
        return parser

    def take_action(self, arguments: Namespace) -> Table:
        history = Families(self.app.client_manager, arguments).history(arguments.name, arguments.limit)
        return table(arguments, _HISTORY_COLUMNS, history)


class ListPresets(command.Lister):
    """List the upstreams that an image family can follow with --preset"""

    def take_action(self, arguments: Namespace) -> Table:
        presets = Families(self.app.client_manager, arguments).presets()
        return table(arguments, {"Name": "name", "Description": "description"}, presets)


def _kind(source: dict[str, Any] | None) -> str | None:
    if not source:
        return None
    return f"{source.get('preset') or source.get('type')}{' (paused)' if source.get('paused') else ''}"


def _limit(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise ArgumentTypeError("must be a whole number of at most nine digits")
    return int(text)
