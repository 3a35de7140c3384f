import base64
import contextlib
import socket
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.barbican import KEY_TYPES, Signer
from tests.support.client import MEMBER, until
from tests.support.config import data_files
from tests.support.disks import MIB, noise

DATA = noise(2 * MIB + 7)
CERTIFICATE = "img_signature_certificate_uuid"
WELL_FORMED = {
    "img_signature": "c2lnbmVk",
    "img_signature_hash_method": "SHA-256",
    "img_signature_key_type": "RSA-PSS",
    CERTIFICATE: str(uuid.UUID(int=1)),
}
WITH_TOKEN = {**MEMBER, "X-Auth-Token": "a-token"}

pytestmark = pytest.mark.filterwarnings("ignore:DSA is deprecated", "ignore:The version_header argument")


@pytest.fixture(scope="module")
def user(barbican, new_user):
    """A user made after Barbican, so that the token's catalog has it."""
    return new_user()


@pytest.fixture(scope="module")
def signer(barbican, user):
    return Signer(barbican, user)


@pytest.fixture
def client(keystone_api, user):
    return keystone_api(DEFAULT={"use_keystone_limits": False}).acting_as(user.headers)


@pytest.fixture
def connections(monkeypatch):
    """Every address that this process tries to reach. None of them is reached."""
    tried = []

    def refuse(host, port, *arguments, **options):
        tried.append((host, port))
        raise socket.gaierror("no network in this test")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    return tried


@contextlib.contextmanager
def answering(status, headers=None):
    """A loopback server with one answer. Yields its URL and the paths that it was asked for."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(status)
            for name, value in {"Content-Length": "0", **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", paths
        finally:
            server.shutdown()


def assert_refused(client, properties, status, reason, data=DATA):
    image = client.create(**properties)
    answer = client.upload(image, data)
    shown = client.show(image)
    assert (shown["status"], shown["size"], shown["checksum"]) == ("queued", None, None)
    assert answer.status == status, answer.text
    assert reason in answer.text


@pytest.mark.parametrize(
    ("key_type", "hash_method"), list(zip(KEY_TYPES, ("SHA-256", "SHA-224", "SHA-384", "SHA-512"), strict=True))
)
def test_only_the_signed_data_is_accepted(client, barbican, user, tmp_path, key_type, hash_method):
    image = client.create(**Signer(barbican, user, key_type).properties(DATA, hash_method))

    answer = client.upload(image, DATA[:-1] + b"?")
    assert (answer.status, client.show(image)["status"], data_files(tmp_path)) == (400, "queued", set())
    assert "does not match the data" in answer.text

    assert client.upload(image, DATA).status == 204
    assert client.holds(image, DATA)


def test_the_signature_may_be_wrapped_in_lines(client, signer):
    properties = signer.properties(DATA)
    wrapped = base64.encodebytes(base64.b64decode(properties["img_signature"])).decode()

    client.uploaded(DATA, **properties | {"img_signature": wrapped})


def test_an_expired_certificate_is_accepted_with_a_warning(client, barbican, user, caplog):
    client.uploaded(DATA, **Signer(barbican, user, "ECC_SECP384R1", valid=(-2, -1)).properties(DATA))

    assert "outside its validity dates" in caplog.text


@pytest.mark.parametrize("missing", WELL_FORMED)
def test_a_signature_is_refused_without_the_properties_that_verify_it(api, connections, missing):
    image = api.create(**{name: value for name, value in WELL_FORMED.items() if name != missing})

    answer = api.upload(image, b"data")

    if missing == "img_signature":
        assert answer.status == 204
    else:
        assert (answer.status, f"{missing} is missing" in answer.text) == (400, True)
    assert connections == []


def test_bad_properties_are_refused_before_the_key_manager_is_asked(api, connections):
    secret = WELL_FORMED[CERTIFICATE]
    for name, value, reason in [
        ("img_signature", "", "img_signature is empty"),
        ("img_signature", "abcde", "not base64"),
        ("img_signature", "!!!!", "not base64"),
        ("img_signature", "s\xefgn", "not base64"),
        ("img_signature_hash_method", "MD5", "must be one of SHA-224"),
        ("img_signature_hash_method", "sha-256", "must be one of SHA-224"),
        ("img_signature_key_type", "ECC_SECP256R1", "must be one of RSA-PSS"),
        (CERTIFICATE, f"http://127.0.0.1/v1/secrets/{secret}", "must be a UUID"),
        (CERTIFICATE, f"../orders/{secret}", "must be a UUID"),
        (CERTIFICATE, f"{secret}\n", "must be a UUID"),
    ]:
        assert_refused(api.acting_as(WITH_TOKEN), WELL_FORMED | {name: value}, 400, reason, b"data")

    assert connections == []


def test_a_certificate_that_cannot_serve_is_refused(client, barbican, signer, user, new_user):
    for changes, reason in [
        ({CERTIFICATE: str(uuid.uuid4())}, "has no secret"),
        ({CERTIFICATE: Signer(barbican, new_user(), "ECC_SECP384R1").certificate_id}, "denies access"),
        ({CERTIFICATE: barbican.store(user, b"words", "opaque")}, "not an X.509 certificate"),
        ({CERTIFICATE: barbican.store(user, b"words", "certificate")}, "not an X.509 certificate"),
        ({"img_signature_key_type": "DSA"}, "not of type DSA"),
        ({"img_signature_hash_method": "SHA-512"}, "does not match"),
        ({"img_signature": "c2hvcnQ="}, "does not match"),
    ]:
        assert_refused(client, signer.properties(DATA) | changes, 400, reason)


@pytest.mark.parametrize(("staged", "outcome"), [(DATA, "success"), (DATA[1:], "failure")], ids=["signed", "altered"])
def test_an_import_is_verified(client, signer, staged, outcome):
    image = client.create(**signer.properties(DATA))
    assert client.upload(image, staged, to="stage").status == 204
    assert client.call("POST", f"/v2/images/{image}/import", {"method": {"name": "glance-direct"}}).status == 202

    def ended():
        return [task for task in client.get(f"/v2/images/{image}/tasks").json["tasks"] if task["status"] == outcome]

    (task,) = until(ended)
    assert (client.show(image)["status"] == "active") is (outcome == "success")
    assert ("does not match the data" in task["message"]) is (outcome == "failure")


@pytest.mark.parametrize("option", ["barbican_endpoint", "auth_endpoint"])
def test_the_config_can_lead_to_barbican_without_a_catalog(make_api, barbican, keystone, signer, user, option):
    url = {"barbican_endpoint": barbican.url, "auth_endpoint": keystone.url}[option]
    headers = {**MEMBER, **user.headers, "X-Project-Id": user.project_id}

    make_api({"barbican": {option: url}}).acting_as(headers).uploaded(DATA, **signer.properties(DATA))


def test_a_service_token_can_go_along(keystone_api, keystone_config, signer, user):
    login = keystone_config()["keystone_authtoken"]
    api = keystone_api(barbican={"send_service_user_token": True}, barbican_service_user=login)

    api.acting_as(user.headers).uploaded(DATA, **signer.properties(DATA))


def test_barbican_needs_a_token_that_it_accepts(make_api, barbican):
    api = make_api({"barbican": {"barbican_endpoint": barbican.url}})

    assert_refused(api, WELL_FORMED, 400, "the request has none")
    assert_refused(api.acting_as(WITH_TOKEN), WELL_FORMED, 400, "does not accept")


def test_a_region_without_a_key_manager_gives_503(keystone_api, user):
    client = keystone_api(barbican={"barbican_region_name": "Elsewhere"}).acting_as(user.headers)

    assert_refused(client, WELL_FORMED, 503, "No key manager is configured")


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        pytest.param({}, "barbican_endpoint is not set", id="nothing"),
        pytest.param({"key_manager": {"backend": "vault"}}, "vault_url is not set", id="vault with no address"),
        pytest.param({"key_manager": {"backend": "typo"}}, "not configured correctly", id="unknown backend"),
    ],
)
def test_no_address_is_tried_that_the_config_does_not_name(make_api, connections, config, reason):
    catalog = '[{"type": "key-manager", "endpoints": [{"publicURL": "http://keys.invalid"}]}]'
    api = make_api(config).acting_as({**WITH_TOKEN, "X-Service-Catalog": catalog})

    assert_refused(api, WELL_FORMED, 503, reason)
    assert connections == []


@pytest.mark.parametrize("listening", [False, True], ids=["down", "silent"])
def test_a_key_manager_that_does_not_answer_gives_503(make_api, listening):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        api = make_api({"barbican": {"barbican_endpoint": f"http://127.0.0.1:{port.getsockname()[1]}", "timeout": 1}})

        assert_refused(api.acting_as(WITH_TOKEN), WELL_FORMED, 503, "not available")


@pytest.mark.parametrize("status", [200, 404, 500])
def test_a_server_that_is_no_key_manager_gives_503(make_api, status):
    with answering(status) as (url, _):
        api = make_api({"barbican": {"barbican_endpoint": url}})

        assert_refused(api.acting_as(WITH_TOKEN), WELL_FORMED, 503, "not available")


def test_the_token_follows_no_redirect_to_another_host(make_api):
    with answering(200) as (other, asked), answering(307, {"Location": other}) as (url, _):
        api = make_api({"barbican": {"barbican_endpoint": url}})

        assert_refused(api.acting_as(WITH_TOKEN), WELL_FORMED, 503, "redirects to another host")
        assert asked == []


def test_without_the_extra_only_signed_images_are_refused(tmp_path):
    script = f"""
import sys
from glance_core import Caller, Glance, errors
with Glance.open(sys.argv[1]) as glance:
    images = glance.acting_as(Caller(project_id="p1", roles=["member", "reader"])).images
    formats = dict(disk_format="raw", container_format="bare")
    images.delete(images.upload(images.create(**formats).id, b"data").id)
    assert not {{"castellan", "barbicanclient"}} & sys.modules.keys()
    sys.modules["castellan"] = None
    try:
        images.upload(images.create(**formats, properties={WELL_FORMED}).id, b"data")
    except errors.Unavailable as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)

    assert "install glance-core[signatures]" in done.stdout, done.stderr


def delete_encrypted(client, key_id, policy="on_image_deletion"):
    image = client.uploaded(b"data", cinder_encryption_key_id=key_id, cinder_encryption_key_deletion_policy=policy)
    assert client.call("DELETE", f"/v2/images/{image}").status == 204
    assert client.get(f"/v2/images/{image}").status == 404


@pytest.mark.parametrize(("policy", "kept"), [("on_image_deletion", False), ("do_not_delete", True)])
def test_an_encryption_key_goes_with_its_image_if_the_policy_says_so(client, barbican, user, policy, kept):
    key_id = barbican.store(user, noise(32), "symmetric")

    delete_encrypted(client, key_id, policy)

    assert barbican.has(user, key_id) is kept


def test_an_image_that_can_be_restored_keeps_its_encryption_key(keystone_api, barbican, user):
    client = keystone_api(DEFAULT={"use_keystone_limits": False, "delayed_delete": True}).acting_as(user.headers)
    key_id = barbican.store(user, noise(32), "symmetric")

    delete_encrypted(client, key_id)

    assert barbican.has(user, key_id)


def test_a_key_that_cannot_be_deleted_is_logged_and_the_image_goes(client, barbican, new_user, caplog):
    stranger = new_user()
    foreign = barbican.store(stranger, noise(32), "symmetric")

    for key_id, reason in [(foreign, "denies access"), (str(uuid.uuid4()), "has no secret"), ("../x", "be a UUID")]:
        delete_encrypted(client, key_id)
        assert any("not its encryption key" in line and reason in line for line in caplog.messages)

    assert barbican.has(stranger, foreign)
