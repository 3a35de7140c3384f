"""Time /healthcheck and image show, and measure the server's memory, during 50 downloads and 10 uploads."""

import argparse
import contextlib
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks import report, transfers
from tests.benchmarks.setting import WORKERS, Setting, machine, run, run_manage
from tests.benchmarks.sides import Side
from tests.benchmarks.wire import MIB, Connection, expect, expect_fields
from tests.support.servers import Server

DOWNLOADS, UPLOADS = 50, 10


def load(setting, server, path):
    """Run all the transfers at once. The downloads repeat until every upload has ended."""
    os.setsid()  # scheduled apart from the probes, as clients on other machines would be

    def upload():
        side = Side(setting, server)
        side.put(f"{(image := side.new_image())}/file", setting.payload())
        expect_fields(side.shown(image), setting.payload().fields)

    def download():
        side = Side(setting, server)
        while not all(each.done() for each in uploads):
            side.fetch(path, setting.payload(), skip=transfers.SKIPPED)

    with ThreadPoolExecutor(DOWNLOADS + UPLOADS) as pool:
        uploads = [pool.submit(upload) for _ in range(UPLOADS)]
        for transfer in (*uploads, *[pool.submit(download) for _ in range(DOWNLOADS)]):
            transfer.result()


def probe(side, paths, goes_on):
    """Return the seconds that each path took, asked over a new connection every time."""
    times = {title: [] for title in paths}
    while goes_on():
        for title, path in paths.items():
            with contextlib.closing(Connection(side.server.port)) as connection:
                seconds, reply = connection.clocked("GET", path, side.setting.writer)
            expect(f"status of {path}", reply.status, 200)
            times[title].append(seconds)
        time.sleep(0.02)
    return times


def print_rows(state, times, peak):
    for title, own in times.items():
        figures = (statistics.median(own), statistics.quantiles(own, n=100, method="inclusive")[-1], max(own))
        print(report.row(f"{title}, {state}", len(own), *map(report.figure, figures), f"{peak:.0f} MiB"), flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.crowd", description=__doc__)
    parser.add_argument("--mib", type=int, choices=(64, 256, 1024), default=256, help="the size of an image")
    size = parser.parse_args().mib
    print(f"{WORKERS} workers, {size} MiB images; {machine()}\n")
    with contextlib.ExitStack() as stack:
        setting = Setting(stack, image_bytes=size * MIB)
        server, _ = stack.enter_context(setting.server(Server))
        run_manage(server, "db", "sync")
        side = Side(setting, server.start(sync=False))
        paths = {"`/healthcheck`": "/healthcheck", "show": side.new_image()}
        print(report.head("Request", "Samples", "Median", "99th percentile", "Longest", "Peak memory"))
        deadline = time.monotonic() + 2
        print_rows("idle", probe(side, paths, lambda: time.monotonic() < deadline), side.memory("VmHWM"))

        crowd = multiprocessing.get_context("fork").Process(target=load, args=(setting, server, side.stored_file()))
        crowd.start()
        stack.callback(crowd.kill)
        times = probe(side, paths, crowd.is_alive)
        expect("exit status of the transfers", crowd.exitcode, 0)
        print_rows("in the crowd", times, side.memory("VmHWM"))


if __name__ == "__main__":
    run(main)
