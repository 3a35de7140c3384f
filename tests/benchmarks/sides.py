"""A running server, and the ways to measure it."""

import contextlib
import os
import re
import statistics
import time
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.wire import JSON, KIB, Connection, expect_fields


class Sample(NamedTuple):
    value: float  # seconds per operation, or MiB
    cpu: float | None = None  # seconds of the server's processes, not of a database server


class Side:
    def __init__(self, setting, server, catalog=None):
        self.setting, self.server, self.catalog = setting, server, catalog
        self.connection = Connection(server.port)
        self.call, self.clocked = self.connection.call, self.connection.clocked
        self._stored = None

    def cpu(self):
        total = 0.0
        for pid in self.server.pids():
            with contextlib.suppress(OSError):
                total += time.clock_gettime((~pid << 3) | 2)  # that process's CPU clock
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                total += (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")  # its ended children
        return total

    def memory(self, field):
        """Return the server's MiB, summed over its processes. VmRSS is the present size and VmHWM the peak."""
        text = "".join(Path(f"/proc/{pid}/status").read_text() for pid in self.server.pids())
        return sum(map(int, re.findall(rf"{field}:\s+(\d+)", text))) / KIB

    def timed(self, action):
        cpu, start = self.cpu(), time.perf_counter()
        action()
        return Sample(time.perf_counter() - start, self.cpu() - cpu)

    def repeat(self, step, count=None):
        """Run `step` `count` times, or else for a fixed time, and return the median of the seconds that it returns."""
        times = []
        cpu, deadline = self.cpu(), time.monotonic() + (0.5 if self.setting.quick else 1)
        while len(times) < count if count else time.monotonic() < deadline:
            times.append(step())
        return Sample(statistics.median(times), (self.cpu() - cpu) / len(times))

    def new_image(self, **fields):
        """Create an image, and return its path."""
        body = {"disk_format": "raw", "container_format": "bare", **fields}
        return f"/v2/images/{self.call('POST', '/v2/images', self.setting.writer | JSON, body).json(201)['id']}"

    def shown(self, image):
        return self.call("GET", image, self.setting.writer).json()

    def put(self, path, payload):
        self.call("PUT", path, self.setting.writer | payload.headers, payload.wire).json(204)

    def fetch(self, path, payload, *, skip=0):
        payload.fetch(self.connection, path, self.setting.writer, skip=skip)

    def check_and_delete(self, image, payload):
        expect_fields(self.shown(image), payload.fields)
        self.fetch(f"{image}/file", payload)
        self.call("DELETE", image, self.setting.writer).json(204)

    def stored_file(self):
        """Return the path of data that was uploaded once, and has been compared byte for byte."""
        if self._stored is None:
            self._stored = f"{self.new_image()}/file"
            self.put(self._stored, self.setting.payload())
            self.fetch(self._stored, self.setting.payload())
        return self._stored
