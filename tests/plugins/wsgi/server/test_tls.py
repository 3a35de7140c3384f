"""glance-api with cert_file and key_file."""

import http.client
import socket
import ssl
from contextlib import ExitStack, closing

import pytest
from cryptography.hazmat.primitives import serialization

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_plugins.wsgi.server import tls
from tests.k8s.rig.certificates import self_signed
from tests.plugins.wsgi.server.test_hosts import DATA, check_transfers
from tests.plugins.wsgi.server.test_reload import reload
from tests.support.client import MEMBER, Client, until
from tests.support.config import write_config
from tests.support.hosts import certify
from tests.support.servers import Server


def with_tls(workdir, **options):
    files = {"cert_file": workdir / "server.crt", "key_file": workdir / "server.key"}
    server = Server(workdir, {"DEFAULT": files | options})
    certify(server)
    return server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with with_tls(tmp_path_factory.mktemp("tls"), client_socket_timeout=1) as server:
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.mark.slow
@pytest.mark.xdist_group("tls")
class TestOneServer:
    def test_transfers_and_links(self, server):
        check_transfers(server)

        assert server.client.get("/versions").json["versions"][0]["links"][0]["href"].startswith("https://")

    def test_a_damaged_image_never_arrives_whole(self, server):
        image = server.client.uploaded(DATA)
        with (server.workdir / "store1" / image).open("r+b") as file:
            file.write(b"damage")

        with pytest.raises(http.client.IncompleteRead):
            server.client.download(image)

    def test_requests_that_share_a_record_or_a_connection_are_all_answered(self, server):
        request = b"GET /healthcheck HTTP/1.1\r\nHost: localhost\r\nX-Padding: %b\r\n\r\n"
        request %= b"x" * (8192 - len(request) + 2)  # as much as gunicorn reads at a time
        with server.connect() as connection:
            connection.sendall(request * 2)
            answers = b""
            while answers.count(b"200 OK") < 2:
                answers += connection.recv(4096)

    def test_plain_http_is_told_why(self, server):
        answer = Client(server.port).get("/versions")

        assert (answer.status, "use https" in answer.text) == (400, True)

    def test_slow_handshakes_hold_up_nobody_and_are_dropped(self, server):
        with ExitStack() as stack:
            slow = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 10)) for _ in range(30)]
            for connection in slow:
                connection.sendall(b"\x16\x03\x01\x02\x00")

            assert server.client.get("/v2/images").status == 200
            until(lambda: all(len(each.recv(100)) == 0 for each in slow))

    def test_clients_that_stall_or_leave_are_no_errors(self, server):
        image = server.client.uploaded(bytes(32 << 20))
        with closing(http.client.HTTPSConnection("127.0.0.1", server.port, context=server.client.tls)) as connection:
            connection.request("GET", f"/v2/images/{image}/file", None, MEMBER)
            connection.getresponse().close()

        assert server.client.upload(server.client.create(), b"half", {"Content-Length": "8"}).status == 408
        assert server.client.upload("absent", DATA).status == 404


@pytest.mark.slow
def test_a_reload_takes_a_new_certificate_and_can_ask_clients_for_theirs(tmp_path):
    with with_tls(tmp_path) as server:
        certify(server)
        own = self_signed(tmp_path / "client", ["127.0.0.1"])
        reload(server, f"[DEFAULT]\nca_file = {own[0]}")
        until(lambda: len(server.pids()) == 2)

        with pytest.raises(OSError, match=r"(?i)certificate required|EOF|reset"):
            server.client.get("/versions")
        server.client.tls.load_cert_chain(*own)
        assert server.client.get("/versions").status == 200


@pytest.fixture
def load(tmp_path):
    """A function that loads options, whose files lie beside the config."""
    etc = write_config(tmp_path)
    certificate, key = self_signed(etc / "a", ["127.0.0.1"])
    self_signed(etc / "b", ["127.0.0.1"])
    (etc / "both").write_text(key.read_text() + certificate.read_text())
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"x"))
    (etc / "locked").write_bytes(serialization.load_pem_private_key(key.read_bytes(), None).private_bytes(*form))
    return lambda options: tls.configured(PluginContext.from_config(write_config(tmp_path, {"DEFAULT": options})))


def test_one_file_may_hold_the_certificate_and_its_key(load):
    assert load({"cert_file": "both"}).minimum_version == ssl.TLSVersion.TLSv1_2
    assert load({"cert_file": ""}) is None


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"key_file": "a.key"}, "key_file: needs cert_file"),
        ({"ca_file": "a.crt"}, "ca_file: needs cert_file"),
        ({"cert_file": "absent", "key_file": "a.key"}, "cert_file: absent cannot be read"),
        ({"cert_file": "a.key", "key_file": "a.crt"}, "cert_file: .* holds no PEM certificate"),
        ({"cert_file": "a.crt"}, "cert_file: .* holds no PEM private key"),
        ({"cert_file": "a.crt", "key_file": "absent"}, "key_file: absent cannot be read"),
        ({"cert_file": "a.crt", "key_file": "b.key"}, "key_file: the key is not that of"),
        ({"cert_file": "a.crt", "key_file": "locked"}, "key_file: .* is encrypted"),
        ({"cert_file": "both", "ca_file": "a.key"}, "ca_file: .* holds no PEM certificate"),
    ],
)
def test_a_bad_file_is_named(load, options, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load(options)
