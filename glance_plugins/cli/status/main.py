"""glance-status: check that this release can safely serve a config and its database.

The output and the exit statuses have the form of oslo.upgradecheck's, which deployment tools read.
"""

import argparse
import json
import sys
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import closing
from enum import IntEnum
from typing import NamedTuple

from prettytable import HRuleStyle, PrettyTable

from glance_core import PluginContext
from glance_core.errors import GlanceError, one_line
from glance_core.ports.checks import Check, Remark
from glance_core.runtime import discovery
from glance_plugins.cli.common import afresh, new_parser, open_context, printable
from glance_plugins.cli.logs import without_configured_files
from glance_plugins.cli.status import data, logs, options, storage

GROUP = "glance_core.upgrade_checks"
BUILT_IN_CHECKS = [
    Check(name="Database schema", run=storage.check_schema),
    Check(name="Store drivers", run=storage.check_drivers),
    Check(name="Stored data", run=data.check_data),
    Check(name="Options", run=options.check_options),
    Check(name="Logging", run=logs.check_logging),
]
NOT_CHECKED = 255  # the exit status when the checks could not run
_TITLE = "Upgrade Check Results"
_DETAILS_WIDTH = 60


class Code(IntEnum):
    """A check's verdict. The highest is the exit status."""

    SUCCESS = 0
    WARNING = 1
    FAILURE = 2


class Result(NamedTuple):
    code: Code
    details: str | None  # one remark on each line


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    without_configured_files(arguments)  # run as root, this would make a file that the server cannot open
    try:
        checks = [
            *BUILT_IN_CHECKS,
            *(each for name in discovery.names(GROUP) for each in discovery.factory(GROUP, name)),
        ]
        context = open_context(parser, arguments)
        # Each check gets a new context, because they declare the same options in different ways.
        results = {check.name: _result(check, afresh(context)) for check in checks}
    except GlanceError as error:
        print(f"glance-status: {one_line(error)}", file=sys.stderr)
        return NOT_CHECKED
    except KeyboardInterrupt:
        return 130
    if arguments.json:
        rows = [{"check": name, "result": each.code, "details": each.details} for name, each in results.items()]
        print(json.dumps({"name": _TITLE, "checks": rows}))
    else:
        print(_table(results))
    return max(each.code for each in results.values())


def _result(check: Check[PluginContext], context: PluginContext) -> Result:
    remarks: list[Remark] = []
    try:
        with closing(context):
            remarks.extend(check.run(context))
    except GlanceError as error:
        remarks.append(Remark.failure(one_line(error)))
    code = max((Code[each.level.upper()] for each in remarks), default=Code.SUCCESS)
    return Result(code, "\n".join(printable(each.text) for each in remarks) or None)


def _table(results: Mapping[str, Result]) -> str:
    table = PrettyTable([_TITLE], hrules=HRuleStyle.ALL)
    table.align = "l"
    for name, (code, details) in results.items():
        remarks = (textwrap.fill(each, _DETAILS_WIDTH, subsequent_indent="  ") for each in (details or "").splitlines())
        bullets = "".join(f"\n- {each}" for each in remarks)
        table.add_row([f"Check: {name}\nResult: {code.name.title()}\nDetails: {bullets or None}"])
    return table.get_string()


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("glance-status", "Say whether an upgrade or a switch is safe.")
    parser.add_argument("family", choices=["upgrade"])
    parser.add_argument("action", choices=["check"])
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    return parser
