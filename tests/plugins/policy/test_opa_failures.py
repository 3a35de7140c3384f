"""The opa engine when it cannot get a decision, and its options."""

import contextlib
import signal
import socket

import pytest

from glance_core import Caller
from glance_core.errors import ConfigError, Unavailable
from glance_plugins.policy.opa import OpaPolicy
from tests.k8s.rig.certificates import self_signed
from tests.support.opa import Opa

ADMIN = Caller(project_id="p1", roles={"admin"})
ODD_DOCUMENTS = """
package odd
too_few := [true]
truthy := [1, "yes"]
single := true
huge := numbers.range(1, 30000)
failing := [true | some target in input.targets; not to_number(input.action)]
"""
TOKEN_ONLY = """
package system.authz
default allow := false
allow if input.identity == "right-token"
"""


@pytest.fixture
def ask(make_glance_plugin):
    def ask(url, **options):
        engine = make_glance_plugin(OpaPolicy, {"opa": {"url": url, "timeout": 60, **options}})
        return engine.decide(ADMIN, "get_image", [{"id": 1}, {"id": 2}])

    return ask


@pytest.fixture(scope="module")
def opa(tmp_path_factory):
    with contextlib.closing(Opa(tmp_path_factory.mktemp("opa"), ODD_DOCUMENTS)) as server:
        yield server


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("absent/decisions", "has no document absent/decisions; its policy is not loaded"),
        ("odd/too_few", "not a list of one boolean for each target"),
        ("odd/truthy", "not a list of one boolean for each target"),
        ("odd/single", "not a list of one boolean for each target"),
        ("odd/huge", "too long"),
        ("odd/failing", "status 500"),
    ],
)
def test_only_a_list_of_booleans_is_a_decision(ask, opa, path, cause):
    with pytest.raises(Unavailable, match=cause):
        ask(opa.url, decision_path=path)


def test_a_silent_server_is_given_up_on(ask):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Unavailable, match=r"within 0\.05 s"):
        ask(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.05)


@pytest.mark.servers
def test_a_service_answers_503_while_opa_is_down_and_then_goes_on(make_api, tmp_path, caplog):
    with contextlib.closing(Opa(tmp_path)) as opa:
        config = {"plugins": {"policy_engine": "opa"}, "opa": {"url": opa.url, "timeout": 60}}
        api = make_api(config, files={"policy.yaml": '"add_image": "!"'})
        image = api.create()
        opa.daemon.stop(signal.SIGKILL)

        answer = api.call("DELETE", f"/v2/images/{image}")
    assert (answer.status, "OPA cannot be reached" in answer.text, opa.url in answer.text) == (503, True, False)
    with contextlib.closing(Opa(tmp_path, port=opa.port)):
        assert api.show(image)["status"] == "queued"
    assert "policy.yaml do not apply" in caplog.text


@pytest.mark.servers
def test_a_token(ask, tmp_path):
    with contextlib.closing(
        Opa(tmp_path, TOKEN_ONLY, flags=["--authentication=token", "--authorization=basic"])
    ) as opa:
        assert ask(opa.url, token="right-token") == [True, True]
        with pytest.raises(Unavailable, match="does not accept this service's token"):
            ask(opa.url, token="wrong-token")


@pytest.mark.servers
def test_tls_in_both_directions(ask, tmp_path):
    (server, server_key), (client, key) = (self_signed(tmp_path / name, ["127.0.0.1"]) for name in ("server", "client"))
    flags = [f"--tls-cert-file={server}", f"--tls-private-key-file={server_key}", f"--tls-ca-cert-file={client}"]
    with contextlib.closing(Opa(tmp_path, flags=[*flags, "--authentication=tls"], scheme="https")) as opa:
        assert ask(opa.url, ca_file=server, cert_file=client, key_file=key) == [True, True]
        with pytest.raises(Unavailable, match="TLS with OPA fails"):
            ask(opa.url, cert_file=client, key_file=key)
        with pytest.raises(Unavailable, match=r"TLS with OPA fails|connection to OPA breaks"):
            ask(opa.url, ca_file=server)


@pytest.mark.parametrize(
    ("options", "blamed"),
    [
        *(
            ({"url": url}, "url")
            for url in ("", "opa:8181", "http://", "http://[", "http://me:hunter2@opa.example.org")
        ),
        ({"decision_path": "glance/../x?y"}, "decision_path"),
        ({"token": "hunter2 é"}, "token"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": "nan"}, "timeout"),
        ({"url": "http://opa.example.org", "ca_file": __file__}, "ca_file"),
        ({"ca_file": "absent.pem"}, "ca_file"),
        ({"ca_file": __file__}, "ca_file"),
        ({"cert_file": __file__}, "cert_file"),
        ({"key_file": __file__}, "key_file"),
    ],
)
def test_a_bad_option_stops_start_up(make_glance_plugin, options, blamed):
    with pytest.raises(ConfigError, match=rf"\[opa\] {blamed}: ") as failure:
        make_glance_plugin(OpaPolicy, {"opa": {"url": "https://opa.example.org", **options}})

    assert "hunter2" not in str(failure.value)
