"""A token is checked once, when the request starts: work that outlives it still ends well."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.barbican import Signer
from tests.support.client import until
from tests.support.disks import MIB, noise
from tests.support.servers import Server

DATA = noise(4 * MIB)
HALF = len(DATA) // 2
LIFETIME = timedelta(seconds=8)


class Mirror(ThreadingHTTPServer):
    """Serves DATA once `resume` is set. /late holds back its whole answer, any other path its second half."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MirrorHandler)
        self.resume = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"


class MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/late":
            self.server.resume.wait(60)
        self.send_response(200)
        self.send_header("Content-Length", str(len(DATA)))
        self.end_headers()
        for part in paused(self.server.resume):
            self.wfile.write(part)


def paused(resume):
    yield DATA[:HALF]
    resume.wait(60)
    yield DATA[HALF:]


@pytest.fixture(scope="module")
def mirror():
    with Mirror() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def server(keystone_config, mirror, tmp_path_factory):
    config = keystone_config(
        keystone_authtoken={"token_cache_time": -1},
        import_filtering_opts={"allowed_hosts": "[127.0.0.1]", "allowed_ports": f"[{mirror.server_port}]"},
    )
    with Server(tmp_path_factory.mktemp("server"), config, flavor="keystone") as server:
        yield server


def short_lived_token(keystone, user):
    """Return a token that ends after LIFETIME, with the application credential that it comes from."""
    body = {"application_credential": {"name": "brief", "expires_at": f"{datetime.now(UTC) + LIFETIME:%FT%T}"}}
    made = keystone.call("POST", f"/users/{user.id}/application_credentials", body, user.headers)
    return keystone.log_in("application_credential", {k: made["application_credential"][k] for k in ("id", "secret")})


@pytest.mark.parametrize("ending", ["expires", "is revoked"])
def test_uploads_and_imports_outlive_a_token_that(ending, barbican, server, keystone, mirror, new_user):
    user, mirror.resume = new_user(), threading.Event()
    owner, signed = server.client.acting_as(user.headers), Signer(barbican, user).properties(DATA)
    # The first signed image makes the server import Castellan, which must not use up the token's life.
    owner.uploaded(DATA, **signed)
    uploads = [owner.create(), owner.create(**signed)]
    imports = {owner.create(): "/paused", owner.create(**signed): "/late"}
    token = short_lived_token(keystone, user) if ending == "expires" else keystone.token(user.name, user.name)
    client = server.client.acting_as({"X-Auth-Token": token})

    def statuses():
        return [owner.show(image)["status"] for image in (*uploads, *imports)]

    with ThreadPoolExecutor() as pool:
        try:
            sent = [pool.submit(client.upload, image, paused(mirror.resume)) for image in uploads]
            for image, path in imports.items():
                method = {"name": "web-download", "uri": mirror.url + path}
                assert client.call("POST", f"/v2/images/{image}/import", {"method": method}).status == 202
            # A file in the store shows that the upload is past its start, where the certificate is fetched.
            until(lambda: all(any(image in str(path) for path in server.data_files()) for image in uploads))

            if ending == "is revoked":
                keystone.call("DELETE", "/auth/tokens", headers={"X-Subject-Token": token})
            until(lambda: client.get("/v2/images?limit=0").status == 401, seconds=30)
            assert statuses() == ["saving", "saving", "importing", "importing"]
        finally:
            mirror.resume.set()

    assert [each.result().status for each in sent] == [204, 204]
    until(lambda: statuses() == ["active"] * 4)
    assert all(owner.holds(image, DATA) for image in (*uploads, *imports))
