import itertools
import ssl
import subprocess
from contextlib import closing
from importlib.util import find_spec

import pytest

from glance_core import Caller, PluginContext
from glance_core.errors import StoreUnavailable
from glance_core.ports import Read
from glance_core.testing import ReadOnlyStoreContract
from glance_plugins.stores.http import HttpStore
from tests.support.bridge import bridged, drained
from tests.support.config import write_config
from tests.support.origin import LOOPBACK_ALLOWED, Origin, reply
from tests.support.programs import absent, need


@pytest.fixture
def store(tmp_path):
    return HttpStore(PluginContext.from_config(write_config(tmp_path, LOOPBACK_ALLOWED)))


class TestHttpStore(ReadOnlyStoreContract):
    @pytest.fixture(params=["with ranges", "without ranges"])
    def put(self, request, origin):
        def whole(handler, data):
            del handler.headers["Range"]
            reply(handler, data)

        answer, numbers = reply if request.param == "with ranges" else whole, itertools.count()
        return lambda data: origin.serve(f"/{next(numbers)}", lambda handler: answer(handler, data))

    @pytest.fixture
    def missing_url(self, origin):
        return origin.url + "/missing"


@pytest.mark.parametrize(
    ("route", "reason"),
    [
        (lambda handler: reply(handler, b"", 500), "answered 500"),
        (lambda handler: reply(handler, b"", 302, {"Location": "http://127.0.0.2/"}), "not allowed"),
        (lambda handler: reply(handler, b"x", 206, {"Content-Range": "bytes 0-0/9"}), "another range"),
    ],
)
def test_a_server_that_misbehaves_is_unavailable(store, origin, route, reason):
    with pytest.raises(StoreUnavailable, match=reason):
        store.open(origin.serve("/disk", route), Read(caller=Caller(), offset=3))


def test_credentials_do_not_follow_a_redirect_to_another_server(store, origin):
    with closing(Origin()) as other:
        url = origin.redirecting("/disk", other.serve("/disk", b"data")).replace("://", "://reader:made-up@")

        assert drained(store.open(url, Read(caller=Caller()))) == b"data"
    assert ["Authorization" in each.headers for each in origin.seen + other.seen] == [True, False]


@pytest.mark.programs
class TestCertificates:
    @pytest.fixture
    def origin(self, tmp_path):
        key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=own"
        files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
        subprocess.run([need("openssl"), *request.split(), *files], check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        with closing(Origin(tls)) as server:
            yield server

    @pytest.fixture
    def url(self, origin):
        return origin.serve("/disk", b"data").replace("://", "://reader:made-up@")

    @pytest.fixture(params=["native", "bridged"])
    def make_store(self, request, tmp_path, monkeypatch):
        def native(**options):
            return HttpStore(PluginContext.from_config(write_config(tmp_path, LOOPBACK_ALLOWED | {"DEFAULT": options})))

        if request.param == "native":
            return native
        if not find_spec("glance_store"):
            absent("glance_store")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # requests prefers these to a session's own setting
            monkeypatch.delenv(name, raising=False)
        return lambda **options: bridged(tmp_path, "http", options)

    def test_an_untrusted_server_gets_no_request(self, make_store, origin, url):
        store = make_store()

        for action in (store.open, store.stat):
            with pytest.raises(StoreUnavailable, match=r"not trusted.*https_ca_certificates_file") as failure:
                action(url, Read(caller=Caller()))
            assert "made-up" not in str(failure.value)
        assert not origin.seen

    @pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
    @pytest.mark.parametrize("option", ["https_insecure", "https_ca_certificates_file"])
    def test_the_operator_can_trust_a_server(self, make_store, url, tmp_path, option):
        store = make_store(**{option: True if option == "https_insecure" else tmp_path / "certificate.pem"})

        assert drained(store.open(url, Read(caller=Caller()))) == b"data"

    def test_it_is_refused_as_a_location(self, make_glance, origin, url):
        admin = make_glance(LOOPBACK_ALLOWED | {"DEFAULT": {"enabled_backends": "store1:file,web:http"}}).as_admin()
        image = admin.images.create(disk_format="raw", container_format="bare").id

        task = admin.tasks.wait(admin.locations.add(image, url).id)

        assert (admin.images.get(image).status, origin.seen) == ("queued", [])
        assert "certificate is not trusted" in task.message
