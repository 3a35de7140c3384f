"""The commands check, prune and delete."""

from argparse import Namespace
from typing import Any

from osc_lib.command import command
from osc_lib.exceptions import CommandError

from glance_plugins.osc.families.api import Families, add_family_arguments
from glance_plugins.osc.families.view import Fields, fields
from glance_plugins.osc.projects import add_project_options
from glance_plugins.osc.service import Refused
from glance_plugins.osc.terminal import Table, table


class CheckFamily(command.ShowOne):
    """Look for a new build at an image family's source now"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add_family_arguments(parser)
        parser.add_argument("--wait", action="store_true", help="Wait for the check and its import; fail if they do")
        return parser

    def take_action(self, arguments: Namespace) -> Fields:
        families = Families(self.app.client_manager, arguments)
        family = families.check(arguments.name)
        return fields(arguments, families.after_check(family) if arguments.wait else family)


class PruneFamily(command.Lister):
    """Delete the builds that an image family no longer keeps"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add_family_arguments(parser)
        parser.add_argument("--dry-run", action="store_true", help="Only list what would be deleted")
        return parser

    def take_action(self, arguments: Namespace) -> Table:
        outcome = Families(self.app.client_manager, arguments).prune(arguments.name, dry_run=arguments.dry_run)
        rows = [
            {"id": each, "result": "would delete" if arguments.dry_run else "deleted"} for each in outcome["deleted"]
        ]
        rows += [{"id": each, "result": "spared", "reason": why} for each, why in outcome["spared"].items()]
        return table(arguments, {"ID": "id", "Result": "result", "Reason": "reason"}, rows)


class DeleteFamily(command.Command):
    """Delete image families, and none of their images"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("names", metavar="<name>", nargs="+", help="The names of the families")
        add_project_options(parser)
        return parser

    def take_action(self, arguments: Namespace) -> None:
        families, failures = Families(self.app.client_manager, arguments), []
        for name in arguments.names:
            try:
                families.delete(name)
            except Refused as error:
                failures.append(f"{name!r} was not deleted: {error}")
        if failures:
            raise CommandError("\n".join(failures))
