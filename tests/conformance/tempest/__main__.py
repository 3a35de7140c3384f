"""Run Tempest's image tests and glance-tempest-plugin against this project.

Starts Keystone, a web server and the image servers of each profile, all on 127.0.0.1. Exits with 1
unless every chosen test of expected.txt passes. No test of excluded.txt is ever run.
The output folder has, per profile, tempest.log (every request) and node1/server.log.
"""

import argparse
import collections
import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.conformance.tempest.configs import image_servers, write_tempest_conf
from tests.conformance.tempest.profiles import PROFILES, Profile, Result, entries
from tests.conformance.tempest.samples import web_server
from tests.support.databases import MariaDB, PostgreSQL
from tests.support.keystone import Keystone
from tests.support.programs import ROOT, tool
from tests.support.servers import Server

SERVERS = {"mariadb": MariaDB, "postgresql": PostgreSQL}


def add_resource_type(server: Server, token: str) -> None:
    """Three metadef tests take it for granted that a resource type exists."""
    namespace = {"namespace": "Test::Sample", "resource_type_associations": [{"name": "OS::Glance::Image"}]}
    server.client.acting_as({"X-Auth-Token": token}).call("POST", "/v2/metadefs/namespaces", namespace)


def run_profile(
    profile: Profile, regex: str, folder: Path, servers: list[Server], token: str, interrupted: threading.Event
) -> tuple[list[Result], str]:
    """Return the results of a profile, and the reason to give for any that is missing."""
    command = [tool("tempest", "python"), "-m", f"{__package__}.worker", profile.name, regex]
    # Tempest reads several OS_ variables, so the caller's stay out.
    env = {name: value for name, value in os.environ.items() if not name.startswith("OS_")}
    env |= {"TEMPEST_CONFIG_DIR": str(folder), "TEMPEST_CONFIG": "tempest.conf", "OS_TEST_TIMEOUT": "300"}
    env["PYTHONPATH"] = str(ROOT)
    with contextlib.ExitStack() as stack:
        try:
            for server in servers:
                stack.callback(server.stop)
                server.start()
        except (OSError, RuntimeError, subprocess.TimeoutExpired) as error:
            print(f"{profile.name}: {error}", flush=True)
            return [], "not run: the image server did not start"
        add_resource_type(servers[0], token)
        log = stack.enter_context(open(folder / "worker.log", "wb"))
        process = stack.enter_context(subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log))
        while process.poll() is None:
            if interrupted.wait(0.1):
                process.kill()
    path = folder / "results.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    return [Result(*json.loads(line)) for line in lines], f"not run: see {log.name}"


def run(args: argparse.Namespace, expected: dict[Profile, list[str]], out: Path) -> list[Result]:
    interrupted = threading.Event()
    with (
        Keystone(out / "identity") as keystone,
        web_server(out / "web") as web_port,
        contextlib.closing(SERVERS[args.database]()) if args.database else contextlib.nullcontext() as databases,
        ThreadPoolExecutor(len(expected)) as pool,
    ):
        try:
            runs, token = {}, keystone.token()
            for profile in expected:
                folder = out / profile.name
                servers = image_servers(profile, folder, keystone, web_port, databases and databases.new_database())
                write_tempest_conf(profile, folder, keystone, web_port)
                runs[profile] = pool.submit(run_profile, profile, args.regex, folder, servers, token, interrupted)
            results = []
            for profile, future in runs.items():
                found, why = future.result()
                missing = set(expected[profile]) - {result.test for result in found}
                results += found + [Result(profile.name, test, "failed", why) for test in missing]
            return sorted(results)
        finally:
            interrupted.set()
            pool.shutdown(cancel_futures=True)


def exception_of(traceback: str) -> str:
    """The last exception of a traceback, on one line."""
    message = re.split(r'(?m)^  File ".*\n(?:    .*\n)*', traceback)[-1]
    return " ".join(message.replace("}}}", "").split())[:400]


def tally(results: list[Result]) -> str:
    counts = collections.Counter(result.status for result in results)
    return ", ".join(f"{counts[status]} {status}" for status in ("passed", "failed", "skipped"))


def report(results: list[Result], out: Path, seconds: float) -> None:
    """Print the outcome. passed.txt has the form of expected.txt."""
    with open(out / "passed.txt", "w") as passed, open(out / "failures.txt", "w") as failures:
        for profile, test, status, reason in results:
            if status == "passed":
                print(profile, test, file=passed)
            else:
                print(f"{status.upper()} {profile} {test}\n    {exception_of(reason)}")
                print(f"{status.upper()} {profile} {test}\n{reason}\n", file=failures)
    for profile, group in itertools.groupby(results, lambda result: result.profile):
        print(f"{profile}: {tally(list(group))}")
    print(f"{seconds:.0f} s; configs, logs and failures.txt are in {out}")
    print(tally(results))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regex", default="", help="run only the tests whose id matches")
    parser.add_argument("--profile", action="append", choices=[each.name for each in PROFILES], help="default: all")
    parser.add_argument("--database", choices=SERVERS, help="start such a server in place of using SQLite")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new or empty folder; default: a temporary one")
    args = parser.parse_args()

    listed = [entry.split() for entry in entries("expected.txt")]
    expected = {}
    for profile in PROFILES:
        tests = [test for name, test in listed if name == profile.name and re.search(args.regex, test)]
        if tests and profile.name in (args.profile or [profile.name]):
            expected[profile] = tests
    if not expected:
        parser.error("no test of expected.txt matches")
    if any(profile.conversion for profile in expected) and not shutil.which("qemu-img"):
        parser.error("the conversion profile needs qemu-img; install it or name the other profiles")
    if args.out and args.out.exists() and any(args.out.iterdir()):
        parser.error(f"{args.out} is not empty")
    out = (args.out or Path(tempfile.mkdtemp(prefix="tempest-"))).absolute()

    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started = time.monotonic()
    results = run(args, expected, out)
    report(results, out, time.monotonic() - started)
    passed = {result.test for result in results if result.status == "passed"}
    return 0 if passed.issuperset(itertools.chain(*expected.values())) else 1


if __name__ == "__main__":
    sys.exit(main())
