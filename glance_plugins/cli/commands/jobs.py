"""`glance-manage jobs list` and `jobs run`."""

import json
import sys
import traceback
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from datetime import datetime

from glance_core import Glance, JobInfo, PluginContext
from glance_core.errors import GlanceError
from glance_core.ports import Command
from glance_plugins.cli.common import printable, table

_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def list_jobs(context: PluginContext, arguments: Namespace) -> None:
    with Glance(context) as glance:
        jobs = glance.jobs.list()
    if arguments.json:
        print(json.dumps({"jobs": [asdict(each) for each in jobs]}, default=datetime.isoformat))
    else:
        print(table([("Name", "Scope", "Every", "Last run", "Host", "Result"), *map(_row, jobs)]))


def run_job(context: PluginContext, arguments: Namespace) -> int:
    with Glance(context) as glance:
        try:
            glance.jobs.run(arguments.name)
        except GlanceError:
            raise
        except (Exception, SystemExit) as error:
            if arguments.debug:
                traceback.print_exc()
            # The error is only named, since its text may hold a secret and cron sends this line by mail.
            advice = "" if arguments.debug else "; --debug shows where"
            cause = f"an unexpected {type(error).__name__}{advice}"
            print(f"glance-manage: Job {arguments.name} failed with {cause}.", file=sys.stderr)
            return 1
    return 0


def _row(job: JobInfo) -> list[str]:
    if job.started_at is None:
        last_run = ["never" if job.scope == "cluster" else "-", "-", "-"]
    else:
        last_run = [f"{job.started_at:%Y-%m-%d %H:%M:%S} UTC", job.host or "-", _result(job)]
    return [job.name, job.scope, _period(job.every), *map(printable, last_run)]


def _result(job: JobInfo) -> str:
    if job.is_running:
        return "running"
    if job.ended_at is None:
        return "cut short"
    return f"FAILED: {job.error}" if job.error else "ok"


def _period(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds % size == 0), ("s", 1))
    return f"{seconds / size:.10g} {unit}"


def _list_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def _run_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the job's name, as `jobs list` shows it")


COMMANDS = [
    Command("jobs list", help="list the periodic jobs and their runs", run=list_jobs, add_arguments=_list_arguments),
    Command("jobs run", help="run one periodic job now", run=run_job, add_arguments=_run_arguments),
]
