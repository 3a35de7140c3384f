"""The server's peak memory over an upload and a download: `python -m tests.benchmarks.memory 1 10`, in GiB."""

import http.client
import os
import re
import sys
import tempfile
from pathlib import Path

from tests.support.client import MEMBER
from tests.support.servers import Server


def peak_mib(server):
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in server.pids())
    return sum(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) for status in statuses) / 1024


def measure(gibibytes):
    block, size = os.urandom(1 << 20), gibibytes << 30
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        image = server.client.create()
        assert server.client.upload(image, (block for _ in range(size >> 20))).status == 204
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("GET", f"/v2/images/{image}/file", headers=MEMBER)
        response = connection.getresponse()
        assert sum(piece == block for piece in iter(lambda: response.read(len(block)), b"")) == size >> 20
        connection.close()
        return peak_mib(server)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(f"{argument} GiB: {measure(int(argument)):.0f} MiB")
