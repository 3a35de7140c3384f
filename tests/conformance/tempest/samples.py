"""Image data for the tests, and the web server that offers it."""

import contextlib
import functools
import http.server
import json
import random
import socketserver
import struct
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

MIB = 1 << 20


def empty_qcow2() -> bytes:
    """A 1 MiB disk in four clusters: header, refcount table, refcount block and L1 table."""
    size = 1 << 16
    header = struct.pack(">4sIQIIQIIQQI36xII", b"QFI\xfb", 3, 0, 0, 16, MIB, 0, 1, 3 * size, size, 1, 4, 104)
    clusters = (header, struct.pack(">Q", 2 * size), b"\0\1" * 4, b"")
    return b"".join(cluster.ljust(size, b"\0") for cluster in clusters)


def bare_iso() -> bytes:
    """Just enough of a primary volume descriptor to be taken for a 1 MiB ISO 9660 image."""
    descriptor = struct.pack("<7s73xI44xH", b"\1CD001\1", MIB // 2048, 2048)
    return (bytes(16 * 2048) + descriptor).ljust(MIB, b"\0")


def write_manifest(folder: Path) -> Path:
    """Make one image per disk format, and some that point at another file, for the format tests."""
    folder.mkdir()
    (folder / "raw").write_bytes(b"\0" * 4096 + random.Random(0).randbytes(MIB - 4096))
    (folder / "iso").write_bytes(bare_iso())
    usable = {
        "qcow2": "convert -f raw -O qcow2 raw qcow2",
        "qcow2-v2": "convert -f raw -O qcow2 -o compat=0.10 raw qcow2-v2",
        "vdi": "convert -f raw -O vdi raw vdi",
        "vhd": "convert -f raw -O vpc raw vhd",
        "vhdx": "convert -f raw -O vhdx -o block_size=1M raw vhdx",
        "vmdk": "convert -f raw -O vmdk raw vmdk",
        "vmdk-stream": "convert -f raw -O vmdk -o subformat=streamOptimized raw vmdk-stream",
    }
    unusable = {
        "qcow2-backing-file": "create -f qcow2 -b raw -F raw qcow2-backing-file",
        "qcow2-data-file": "create -f qcow2 -o data_file=data qcow2-data-file 1M",
        "vmdk-extent-file": "create -f vmdk -o subformat=monolithicFlat vmdk-extent-file 1M",
    }
    for command in (usable | unusable).values():
        subprocess.run(["qemu-img", *command.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    images = [
        {"name": name, "filename": name, "format": name.partition("-")[0], "usable": name not in unusable}
        for name in ("raw", "iso", *usable, *unusable)
    ]
    (folder / "manifest.yaml").write_text(json.dumps({"images": images}))
    return folder / "manifest.yaml"


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


@contextlib.contextmanager
def web_server(folder: Path) -> Iterator[int]:
    """Serve /image.qcow2 and yield the port."""
    folder.mkdir()
    (folder / "image.qcow2").write_bytes(empty_qcow2())
    handler = functools.partial(QuietHandler, directory=str(folder))
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
