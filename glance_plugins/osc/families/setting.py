"""The command that makes or changes a family."""

import math
from argparse import SUPPRESS, ArgumentTypeError, Namespace
from typing import Any

from osc_lib.command import command

from glance_plugins.osc.families import source_options
from glance_plugins.osc.families.api import Families, add_family_arguments
from glance_plugins.osc.families.view import Fields, fields

_SETTINGS: tuple[str, ...] = ("promote", "keep", "keep_days", "visibility")


class SetFamily(command.ShowOne):
    """Make or change an image family; what is not given stays as it is"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add_family_arguments(parser)
        parser.add_argument(
            "--promote",
            choices=("auto", "manual"),
            default=SUPPRESS,
            help="Whether a new build becomes current once it is active, or waits for 'image set --unhidden'",
        )
        parser.add_argument(
            "--keep", metavar="<count>|all", type=_keep, default=SUPPRESS, help="Keep so many builds; delete older ones"
        )
        parser.add_argument(
            "--keep-days",
            metavar="<days>|none",
            type=_keep_days,
            default=SUPPRESS,
            help="Keep a build for so many days after it was replaced",
        )
        visibility = parser.add_mutually_exclusive_group()
        for each in ("public", "private", "shared", "community"):
            visibility.add_argument(
                f"--{each}",
                dest="visibility",
                action="store_const",
                const=each,
                default=SUPPRESS,
                help=f"Make the family {each}",
            )
        source_options.add_to(parser)
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--dry-run", action="store_true", help="Only show what would be hidden and deleted")
        mode.add_argument("--wait", action="store_true", help="Wait for the check and its import; fail if they do")
        return parser

    def take_action(self, arguments: Namespace) -> Fields:
        name, given = arguments.name, vars(arguments)
        changes = {key: given[key] for key in _SETTINGS if key in given}
        families = Families(self.app.client_manager, arguments)
        # A dry run reads the project's own family, where a GET would fall back on another project's.
        changes |= source_options.changes(arguments, lambda: families.put(name, changes, dry_run=True)["source"])
        family = families.put(name, changes, dry_run=arguments.dry_run)

        if arguments.dry_run:
            builds, unhidden = family["builds"], families.unhidden(family) - {family["current"]}
            would_hide = [build["id"] for build in builds if build["id"] in unhidden]
            would_delete = [build["id"] for build in builds if build["expired"]]
            return fields(arguments, family, would_hide=would_hide, would_delete=would_delete)
        if arguments.wait and family["source"] and not family["source"].get("paused"):
            # Repeating a command that failed changes nothing, so no check is due, and the error is the old one.
            is_stale = family["last_error"] and not family["checking"]
            family = families.after_check(families.check(name) if is_stale else family)
        return fields(arguments, family)


def _keep(text: str) -> int | None:
    if text != "all" and not text.isdecimal():
        raise ArgumentTypeError("must be a whole number, or all")
    return None if text == "all" else int(text)


def _keep_days(text: str) -> float | None:
    if text == "none":
        return None
    try:
        days = float(text)
    except ValueError:
        days = math.nan
    if not 0 <= days < math.inf:
        raise ArgumentTypeError("must be a number of days, or none")
    return int(days) if days.is_integer() else days
