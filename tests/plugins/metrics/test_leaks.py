"""No way for a request to end keeps a turn, or leaves a gauge up."""

import socket

import pytest

from tests.plugins.metrics.scraping import Metrics
from tests.support.client import MEMBER, until
from tests.support.disks import MIB, noise
from tests.support.servers import Server

pytestmark = pytest.mark.slow

DATA = noise(16 * MIB)


def test_a_single_slot_is_free_again_however_a_transfer_ends(tmp_path):
    metrics = Metrics(tmp_path)
    config = metrics.config | {
        "DEFAULT": {"threads": 1, "transfer_wait_timeout": 5, "image_cache_dir": tmp_path / "cache"},
        "paste_deploy": {"flavor": "trusted-auth+cachemanagement"},
        "cors": {"allowed_origin": "https://a.example"},
    }
    with Server(tmp_path, config) as server:
        client = server.client
        image, queued = client.uploaded(DATA), client.create()
        path = f"/v2/images/{image}/file"

        def hang_up():
            with socket.create_connection(("127.0.0.1", server.port), 30) as connection:
                head = "".join(f"{name}: {value}\r\n" for name, value in MEMBER.items())
                connection.sendall(f"GET {path} HTTP/1.1\r\nHost: a\r\n{head}\r\n".encode())
                assert connection.recv(12).endswith(b"200")

        for _ in ("not cached", "cached"):
            hang_up()
            tag = client.call("HEAD", path).headers["ETag"]
            for status, headers in [
                (304, {"If-None-Match": tag}),
                (412, {"If-Match": '"other"'}),
                (206, {"Range": "bytes=1-2"}),
                (416, {"Range": f"bytes={len(DATA)}-"}),
                (200, {"Origin": "https://a.example"}),
            ]:
                assert client.call("GET", path, headers=headers).status == status
        assert client.download(queued).status == 204
        assert client.download("nothing").status == 404
        assert client.upload(image, b"again").status == 409
        server.half_upload(queued, DATA).close()

        assert client.download(image).body == DATA
        assert metrics("glance_cache_requests_total", result="hit") >= 2
        until(lambda: not metrics("glance_http_requests_in_flight") and not metrics("glance_transfers_waiting"))
