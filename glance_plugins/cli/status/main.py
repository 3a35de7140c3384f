"""glance-status: is it safe to serve this config and database with this release?"""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import closing

from oslo_upgradecheck.upgradecheck import Code, Result, UpgradeCommands

from glance_core import PluginContext
from glance_core.errors import GlanceError, one_line
from glance_core.ports.checks import Check, Remark
from glance_core.ports.commands import add_config_arguments
from glance_core.runtime import discovery
from glance_plugins.cli.common import open_context
from glance_plugins.cli.report import printable
from glance_plugins.cli.status import checks as readiness

GROUP = "glance_core.upgrade_checks"
NOT_CHECKED = 255  # as oslo.upgradecheck's; 1 and 2 are verdicts


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    try:
        checks = [
            *readiness.CHECKS,
            *(each for name in discovery.names(GROUP) for each in discovery.factory(GROUP, name)),
        ]
        # A context each, for they declare the same options in their own ways.
        results = {check.name: _result(check, open_context(parser, arguments)) for check in checks}
    except GlanceError as error:
        print(f"glance-status: {one_line(error)}", file=sys.stderr)
        return NOT_CHECKED
    except KeyboardInterrupt:
        return 130
    if arguments.json:
        rows = [{"check": name, "result": each.code, "details": each.details} for name, each in results.items()]
        print(json.dumps({"name": _Table.display_title, "checks": rows}))
        return max(each.code for each in results.values())
    return _Table(results).check()


def _result(check: Check[PluginContext], context: PluginContext) -> Result:
    remarks: list[Remark] = []
    try:
        with closing(context):
            remarks.extend(check.run(context))
    except GlanceError as error:
        remarks.append(Remark.failure(one_line(error)))
    code = max((Code[each.level.upper()] for each in remarks), default=Code.SUCCESS)
    return Result(code, "\n".join(printable(each.text) for each in remarks) or None)


class _Table(UpgradeCommands):
    def __init__(self, results: dict[str, Result]) -> None:
        self._upgrade_checks = tuple((name, (_given, {"result": result})) for name, result in results.items())

    def _get_details(self, upgrade_check_result: Result) -> str | None:
        """Each remark on lines of its own."""
        wrap, remarks = super()._get_details, (upgrade_check_result.details or "").splitlines()
        return "".join(f"\n- {wrap(Result(Code.SUCCESS, each))}" for each in remarks) or None


def _given(table: UpgradeCommands, result: Result) -> Result:
    return result


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="glance-status", description="Say whether an upgrade or a switch is safe.")
    add_config_arguments(parser)
    parser.add_argument("family", choices=["upgrade"])
    parser.add_argument("action", choices=["check"])
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    return parser
