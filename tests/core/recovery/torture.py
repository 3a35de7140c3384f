"""Two nodes under traffic and faults: `python -m tests.core.recovery.torture --kills 200 --database mariadb --seed 1`.

The seed fixes each client's choices and the order of the faults, but not how they interleave.
"""

import argparse
import collections
import contextlib
import os
import random
import resource
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.core.recovery.traffic import Tenant
from tests.support import databases
from tests.support.client import until
from tests.support.config import STORES
from tests.support.origin import LOOPBACK_ALLOWED, Origin
from tests.support.programs import BIN
from tests.support.servers import Server

LEASE_SECONDS = 2
TENANTS = 6
MUST_HAPPEN = {"file", "stage", "glance-direct", "web-download", "copy-image", "download", "delete", "recovered"}
MUST_HAPPEN |= {"bytes flipped", "files lost", "healed"}
# Shuffled for each round, so that even a short run meets every kind.
ROUND = ["kill worker"] * 7 + ["kill node"] * 2 + ["freeze", "freeze", "fill disk", "restart database"]


class Faults:
    def __init__(self, nodes, database, chance):
        self.nodes, self.database, self.chance = nodes, database, chance
        self.count = collections.Counter()

    def run(self, kills, untried):
        """On a slow machine it goes on until `untried()` is empty, so that no run passes by doing nothing."""
        while (done := self.count["kill worker"] + self.count["kill node"]) < kills or untried():
            assert done < kills + 50, f"never happened: {untried()}"
            for fault in self.chance.sample(ROUND, len(ROUND)):
                time.sleep(self.chance.uniform(0.2, 0.8))
                getattr(self, fault.replace(" ", "_"))(self.chance.choice(self.nodes))
                self.count[fault] += 1

    def kill_worker(self, node):
        os.kill(self._worker(node), signal.SIGKILL)

    def kill_node(self, node):
        node.stop(signal.SIGKILL)
        node.start()

    def freeze(self, node):
        """Mostly for longer than a lease."""
        os.kill(pid := self._worker(node), signal.SIGSTOP)
        time.sleep(self.chance.uniform(0.5, 2.2) * LEASE_SECONDS)
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)

    def fill_disk(self, node):
        node.limit_files(300_000)
        time.sleep(1)
        node.limit_files(resource.RLIM_INFINITY)

    def restart_database(self, _):
        self.database.stop()
        time.sleep(self.chance.uniform(0, 1.2) * LEASE_SECONDS)
        self.database.start()

    def _worker(self, node):
        pids = until(lambda: node.pids()[1:])
        return pids[int(self.chance.random() * len(pids))]


def torture(workdir, database, *, kills, seed):
    """Return counts of what happened. Raise AssertionError if anything is lost, stuck or left over."""
    url = database.new_database()
    config = LOOPBACK_ALLOWED | {name: {"filesystem_store_datadir": workdir / name} for name in STORES}
    config |= {
        "DEFAULT": {"enabled_import_methods": "[glance-direct,web-download,copy-image]"},
        "recovery": {"lease_seconds": LEASE_SECONDS},
        "integrity": {"scrub_days": 8 / 86400, "scrub_mib_per_second": 200},
        "import_download": {"retries": 0},
    }
    with contextlib.ExitStack() as stack:
        origin = stack.enter_context(contextlib.closing(Origin()))
        nodes = [stack.enter_context(Server(workdir / name, config, database=url, workers=2)) for name in "ab"]
        tenants = [
            Tenant(f"p{number}", nodes, origin, random.Random(f"{seed} {number}"), workdir) for number in range(TENANTS)
        ]
        faults, enough = Faults(nodes, database, random.Random(seed)), threading.Event()

        def tally():
            logs = "".join(node.log.read_text(errors="replace") for node in nodes)
            recovered, healed = logs.count("Recovered the "), logs.count("It was replaced from a good copy.")
            counts = [faults.count, *(tenant.count.copy() for tenant in tenants)]
            return sum(counts, collections.Counter(recovered=recovered, healed=healed))

        with ThreadPoolExecutor(TENANTS) as pool:
            running = [pool.submit(tenant.run, enough) for tenant in tenants]
            try:
                faults.run(kills, lambda: MUST_HAPPEN - tally().keys())
            finally:
                enough.set()
                for future in running:
                    future.result()

        def is_idle():
            return not databases.run_sql(url, "SELECT * FROM glance_core_leases WHERE work <> 'job'")

        def is_scrubbed_and_healed():
            unread = "SELECT 1 FROM images LEFT JOIN glance_core_digests ON image_id = id WHERE status = 'active'"
            unread += f" AND COALESCE(scrubbed_at, 0) < {audited_at}"
            return not any(databases.run_sql(url, each) for each in (unread, "SELECT 1 FROM glance_core_damage"))

        until(is_idle, 60)
        assert databases.run_sql(url, "SELECT id FROM tasks WHERE status IN ('pending', 'processing')") == []
        for tenant in tenants:
            tenant.audit()
        audited_at = time.time()
        until(lambda: is_scrubbed_and_healed() and is_idle(), 200)
        until(lambda: not [path for node in nodes for path in node.data_files()], 10 * LEASE_SECONDS)  # staging
        command = [BIN / "glance-manage", "--config-dir", nodes[0].etc, "store", "check", "--verify"]
        check = subprocess.run(command, capture_output=True, text=True)
        assert check.returncode == 0, check.stdout + check.stderr
        recorded = databases.run_sql(url, "SELECT value FROM image_locations WHERE status = 'active'")
        assert {f"file://{path}" for name in STORES for path in (workdir / name).iterdir()} == {
            row.value for row in recorded
        }
    return tally()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--database", choices=["mariadb", "postgresql"], default="mariadb")
    arguments = parser.parse_args()
    workdir = Path(tempfile.mkdtemp(prefix="glance-torture-"))
    print(f"Logs and data are in {workdir}", flush=True)
    kind = databases.MariaDB if arguments.database == "mariadb" else databases.PostgreSQL
    with contextlib.closing(kind()) as database:
        count = torture(workdir, database, kills=arguments.kills, seed=arguments.seed)
    print("Clean:", ", ".join(f"{name} {number}" for name, number in sorted(count.items())))


if __name__ == "__main__":
    main()
