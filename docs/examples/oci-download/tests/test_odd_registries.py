"""Answers that the real registry cannot be made to give, from a stand-in."""

import json

import pytest
from servers import LOGIN, digest_of, web_server

LAYER = {"digest": digest_of(b"a disk"), "size": 6}


@pytest.fixture
def pull_from(pull, config):
    def pull_from(answer):
        with web_server(answer) as server:
            config["oci_download"]["plain_http_registries"] = server.host
            return pull(f"{server.host}/debian", **LOGIN)

    return pull_from


def serving(manifest):
    text = manifest if isinstance(manifest, bytes) else json.dumps(manifest).encode()
    return lambda request: (200, {}, b"a disk" if "/blobs/" in request.path else text)


MANIFESTS = {
    "too large": (b" " * (4 << 20) + b"{}", "larger than 4 MiB"),
    "a web page": (b"<html>", "not a JSON object"),
    "nested deeply": (b"[" * 100_000, "not a JSON object"),
    "no layers": ({}, "malformed"),
    "layer of text": ({"layers": ["x"]}, "malformed"),
    "path for a digest": ({"layers": [LAYER | {"digest": "../../other"}]}, "malformed"),
    "weak digest": ({"layers": [LAYER | {"digest": "md5:" + "0" * 32}]}, "neither SHA-256 nor SHA-512"),
    "text for a size": ({"layers": [LAYER | {"size": "6"}]}, "malformed"),
    "list for annotations": ({"layers": [LAYER | {"annotations": [1]}]}, "malformed"),
    "wrong size": ({"layers": [LAYER | {"size": 7}]}, "sends 6 bytes, where the manifest says 7"),
    "empty index": ({"manifests": []}, "0 entries"),
}


@pytest.mark.parametrize(("manifest", "message"), MANIFESTS.values(), ids=MANIFESTS)
def test_a_bad_manifest_fails_with_its_cause(pull_from, manifest, message):
    assert message in pull_from(serving(manifest))


def test_indexes_cannot_be_nested_without_end(push, pull):
    entry = push.manifest(push.blob(b"a disk"))
    digests = [(entry := push.index(entry))["digest"] for _ in range(4)]

    assert pull(f"{push.host}/disks/debian@{digests[2]}") == b"a disk"
    assert "nested more than 3 deep" in pull(f"{push.host}/disks/debian@{digests[3]}")


@pytest.mark.parametrize(
    ("challenge", "answer", "outcome"),
    [
        ('Basic realm="x", bearer scope="a:b:pull,push",realm="{url}?own=1"', {"access_token": "t"}, b"a disk"),
        ("Bearer realm={url}", {"token": "t"}, b"a disk"),
        ('Bearer realm="{url}"', {"token": "t\r\nX-Other: 1"}, "The registry's token service sent no token."),
        ('Bearer service="x"', {}, "The registry names no token service, or one without TLS."),
    ],
)
def test_forms_of_challenges_and_tokens(pull_from, challenge, answer, outcome):
    def registry(request):
        if request.path.startswith("/token"):
            return 200, {}, json.dumps(answer).encode()
        if request.headers["Authorization"] != "Bearer t":
            return 401, {"WWW-Authenticate": challenge.format(url=f"http://{request.server.host}/token")}, b""
        return serving({"layers": [LAYER]})(request)

    assert pull_from(registry) == outcome


def test_a_password_is_not_sent_without_tls_to_the_token_service_of_a_registry_with_it(pull, authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.path))
    with web_server(serving({})) as plain:
        challenge = {"WWW-Authenticate": f'Bearer realm="http://{plain.host}/token"'}
        with web_server(lambda request: (401, challenge, b""), authority.path) as server:
            assert "without TLS" in pull(f"{server.host}/debian", **LOGIN)

    assert not plain.requests


def test_a_host_that_the_registry_redirects_to_cannot_ask_for_the_password(pull_from, config):
    config["import_filtering_opts"]["allowed_hosts"] = "[127.0.0.1, localhost]"

    def ask(request):
        return 401, {"WWW-Authenticate": f'Bearer realm="http://{request.server.host}/token"'}, b""

    with web_server(ask) as other:
        moved = {"Location": f"http://localhost:{other.server_port}/manifest"}

        assert "refused by localhost" in pull_from(lambda request: (307, moved, b""))
    assert [each.headers["Authorization"] for each in other.requests] == [None]
