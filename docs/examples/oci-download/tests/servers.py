"""The real `docker-registry` on loopback, and small web servers to stand around it."""

import base64
import datetime
import hashlib
import http.server
import ipaddress
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs, urlsplit

import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

LOGIN = {"username": "reader", "password": "s3cret: é"}
MANIFEST, INDEX = "application/vnd.oci.image.manifest.v1+json", "application/vnd.oci.image.index.v1+json"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, port):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 60
            while True:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                assert process.poll() is None, f"{command[0]} has ended"
                assert time.monotonic() < deadline, f"{command[0]} does not listen"
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


@contextmanager
def registry(folder, *, tls=None, **sections):
    """Run a registry, and yield its host and port. The registries of one folder hold the same data."""
    if not shutil.which("docker-registry"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("docker-registry is not installed")
    host = f"127.0.0.1:{(port := free_port())}"
    config = {"version": "0.1", "log": {"level": "error"}, "storage": {"filesystem": {"rootdirectory": str(folder)}}}
    config["http"] = {"addr": host, **({"tls": {"certificate": str(tls), "key": str(tls)}} if tls else {})}
    (path := folder / f"{port}.yml").write_text(json.dumps(config | sections))
    with running(["docker-registry", "serve", path], port):
        yield host


class Publisher:
    """Pushes to the repository `disks/debian`. Each method returns a descriptor."""

    def __init__(self, host):
        self.host = host

    def blob(self, data, title="disk.raw", media_type="application/octet-stream"):
        with DIRECT.open(f"http://{self.host}/v2/disks/debian/blobs/uploads/", b"") as answer:
            self._put(f"{answer.headers['Location']}&digest={digest_of(data)}", data, "application/octet-stream")
        annotations = {"org.opencontainers.image.title": title} if title else {}
        return {"mediaType": media_type, "digest": digest_of(data), "size": len(data), "annotations": annotations}

    def manifest(self, *layers, tag=None):
        config = self.blob(b"{}", None, "application/vnd.oci.empty.v1+json")
        return self._document({"mediaType": MANIFEST, "config": config, "layers": layers}, tag)

    def index(self, *entries, tag=None):
        return self._document({"mediaType": INDEX, "manifests": entries}, tag)

    def disk(self, data):
        """Return the repository and a new tag."""
        self.manifest(self.blob(data), tag=(tag := uuid.uuid4().hex))
        return f"disks/debian:{tag}"

    def _document(self, fields, tag):
        text = json.dumps({"schemaVersion": 2, **fields}).encode()
        self._put(f"http://{self.host}/v2/disks/debian/manifests/{tag or digest_of(text)}", text, fields["mediaType"])
        return {"mediaType": fields["mediaType"], "digest": digest_of(text), "size": len(text)}

    def _put(self, url, data, media_type):
        DIRECT.open(urllib.request.Request(url, data, {"Content-Type": media_type}, method="PUT")).close()


@contextmanager
def web_server(answer, tls=None):
    """Run a server on `answer(request)`, which returns a status, headers and a body.

    The server has its `host`, and the `requests` so far.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self)
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.host, server.requests = f"127.0.0.1:{server.server_port}", []
        if tls:
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tls)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Authority:
    """A key and its self-signed certificate in one file, for TLS on loopback and for signing tokens."""

    def __init__(self, path):
        self.path, self.key, self.is_public = path, ec.generate_private_key(ec.SECP256R1()), False
        name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.datetime.now(datetime.UTC)
        day, address = datetime.timedelta(days=1), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
        self.certificate = (
            x509.CertificateBuilder(name, name, self.key.public_key(), 1, now - day, now + day)
            .add_extension(x509.SubjectAlternativeName([address]), critical=False)
            .sign(self.key, hashes.SHA256())
        )
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        key = self.key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
        path.write_bytes(self.certificate.public_bytes(pem) + key)

    def issue_token(self, request):
        """Answer as a token service does: refuse a wrong password, and give a stranger a token with no rights."""
        query, login = parse_qs(urlsplit(request.path).query), request.headers["Authorization"]
        if login not in (None, "Basic " + base64.b64encode(":".join(LOGIN.values()).encode()).decode()):
            return 401, {}, b""
        kind, name, actions = query["scope"][0].split(":")
        access = [{"type": kind, "name": name, "actions": actions.split(",")}] if login or self.is_public else []
        claims = {"iss": "test", "aud": query["service"][0], "exp": int(time.time()) + 600, "access": access}
        chain = [base64.b64encode(self.certificate.public_bytes(serialization.Encoding.DER)).decode()]
        return 200, {}, json.dumps({"token": jwt.encode(claims, self.key, "ES256", {"x5c": chain})}).encode()
