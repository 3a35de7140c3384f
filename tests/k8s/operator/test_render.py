"""What users write reaches the server as they wrote it, or is refused."""

import json
from base64 import b64decode
from types import SimpleNamespace

import pytest
import sqlalchemy
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from oslo_config import cfg

from glance_core.errors import Invalid
from glance_k8s.operator import Mount, SecretKey, StoreNeeds
from glance_k8s.operator.command import load_backends, main
from glance_k8s.operator.model import wanted_build
from glance_k8s.operator.render.config import configure
from tests.k8s.operator.specs import AWKWARD, NEW, OLD, a_glance, at
from tests.k8s.operator.worlds import BACKENDS, World

FILE = {"name": "main", "type": "file", "file": {"claimName": "images"}}
S3_SETTINGS = {"host": "https://s3.example.org", "bucket": "images", "credentialsSecretRef": {"name": "keys"}}
S3 = {"name": "Far-away", "type": "s3", "s3": S3_SETTINGS}
TLS = {"caBundleSecretRef": {"name": "tls"}, "clientCertSecretRef": {"name": "tls"}}
ONE_LINE = st.text(st.sampled_from("$\\{}'\"%#;=:[] \t\xa0aé😀"), max_size=12)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def files(backends=BACKENDS, **spec):
    glance = a_glance(**spec)
    return configure(glance, wanted_build(glance), backends).files


def read(folder, texts, section, option):
    for name, text in texts.items():
        (folder / name).write_text(text)
    conf = cfg.ConfigOpts()
    conf(["--config-dir", str(folder)], default_config_files=[])
    conf.register_opt(cfg.StrOpt(option), None if section == "DEFAULT" else section)
    return (conf if section == "DEFAULT" else conf[section])[option]


def environment(world):
    (secret,) = world.all("Secret")
    wanted = [each for each in world.pod_spec()["containers"][0]["env"] if "secretKeyRef" in each.get("valueFrom", {})]
    return {each["name"]: b64decode(secret["data"][each["name"]]).decode() for each in wanted}


def install(world):
    return world.converge().end("sync").converge().roll_out().converge()


@seeded
@given(ONE_LINE)
def test_extra_config_is_read_back_exactly(tmp_path_factory, value):
    rendered = files(extraConfig={"Default": {"note": value}})

    assert read(tmp_path_factory.mktemp("etc"), rendered, "DEFAULT", "note") == value


@pytest.mark.parametrize("value", [AWKWARD, "$", "\\$$", "trailing\n", " ", "'quoted'"])
def test_secrets_are_read_back_exactly(tmp_path, monkeypatch, value):
    extra = {"DEFAULT": {"transport_url": {"name": "keys", "key": "access-key-id"}}}
    world = World(stores=[S3], database={"username": "a@b:c"}, extraSecretConfig=extra)
    world.set_secret("keys", **{"access-key-id": value, "secret-access-key": value})
    install(world.set_secret("glance-database", password=value).set_secret("glance-keystone", password=value))
    for name, text in environment(world).items():
        monkeypatch.setenv(name, text)

    for place in ("keystone_authtoken password", "Far-away s3_store_secret_key", "DEFAULT transport_url"):
        assert read(tmp_path, world.all("ConfigMap")[0]["data"], *place.split()) == value
    url = sqlalchemy.make_url(read(tmp_path, {}, "database", "connection"))
    assert (url.username, url.host, url.port) == ("a@b:c", "mariadb.example.org", 3306)
    assert url.password.encode("latin-1") == value.encode()  # as PyMySQL sends it


@pytest.mark.parametrize(
    ("value", "words"), [(b"", "no value"), (b"a\0b", "not UTF-8"), (b"\xff", "not UTF-8"), (b"x" * 16385, "16 KiB")]
)
def test_a_secret_that_is_no_text_is_refused(value, words):
    world = World().set_secret("glance-keystone", password=value).converge()

    assert words in world.condition("SecretsReady")["message"]
    assert world.objects == {}


def test_nothing_public_depends_on_the_value_of_a_secret():
    def public(password):
        world = install(World().set_secret("glance-database", password=password))
        return json.dumps([world.glance, *(each for each in world.objects.values() if each["kind"] != "Secret")])

    assert public("one") == public("another")


@pytest.mark.parametrize(("password", "rolls"), [("keystone-password", False), ("new", True)])
def test_pods_roll_when_a_value_changes_and_not_for_a_mere_write(password, rolls):
    world = World.installed()
    before = world.pod_spec()

    assert (world.set_secret("glance-keystone", password=password).converge().pod_spec() != before) is rolls


@seeded
@given(st.dictionaries(st.text(max_size=8), st.sampled_from(["", "!", "@", "not !", "'é😀':%(x)s or\nrole:$a"])))
def test_policy_overrides_are_read_back_exactly(rules):
    assert yaml.safe_load(files(policyOverrides={"rules": rules})["policy.yaml"]) == rules


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"extraConfig": {"a]\n[b": {"x": "1"}}}, "is not a name"),
        ({"extraConfig": {"a": {"x = 1\ny": "1"}}}, "is not a name"),
        ({"extraConfig": {"a": {"x:y": "1"}}}, "is not a name"),
        *(({"extraConfig": {"a": {"x": f"1{end}y = 2"}}}, "one line") for end in "\n\r\0\x85\u2028"),
        ({"region": "a\nb"}, "one line"),
        ({"extraConfig": {"Database": {"connection": "sqlite://"}}}, "the operator sets this"),
        ({"extraConfig": {"default": {"bind_port": "1"}}}, "the operator sets this"),
        ({"extraConfig": {"MAIN": {"weight": "1"}}}, "use its extraOptions"),
        ({"extraConfig": {"oslo_limit": {"password": "hunter2"}}}, "use spec.extraSecretConfig"),
        ({"extraConfig": {"DEFAULT": {"transport_url": "rabbit://me:hunter2@mq/"}}}, "use spec.extraSecretConfig"),
        ({"extraConfig": {"paste_deploy": {"flavor": ""}}}, "must be one of keystone"),
        ({"extraConfig": {"a": {f"x{n}": "y" * 8000 for n in range(70)}}}, "limit of 512 KiB"),
        ({"stores": [FILE, S3]}, "exactly one must have isDefault"),
        ({"stores": [FILE | {"isDefault": True}, S3 | {"isDefault": True}]}, "exactly one must have isDefault"),
        ({"stores": [FILE | {"isDefault": True}, S3 | {"name": "MAIN"}]}, "differs only in case"),
        ({"stores": [FILE | {"name": "Database"}]}, "another config section"),
        ({"stores": [FILE | {"name": "os_glance_x"}]}, "another config section"),
        ({"stores": [FILE | {"s3": {}}]}, "unknown field 's3'"),
        ({"stores": [FILE | {"file": "images"}]}, "must be an object"),
        ({"stores": [FILE | {"file": {"claimName": "a\n"}}]}, "file.claimName must satisfy pattern"),
        ({"stores": [FILE | {"file": {"claimName": "a", "path": "/var/lib/glance"}}]}, "overlaps"),
        ({"stores": [FILE | {"extraOptions": {"filesystem_store_datadir": "/x"}}]}, "own settings decide"),
        ({"stores": [S3 | {"s3": S3_SETTINGS | {"host": "https://me:hunter2@s3.example.org"}}]}, "s3.host must"),
        ({"stores": [S3 | {"s3": S3_SETTINGS | {"secretKey": "hunter2"}}]}, "'secretKey' was unexpected"),
        ({"deployment": {"resources": {"requests": {"cpu": 2}, "limits": {"cpu": "500m"}}}}, "above its limit"),
        ({"deployment": {"resources": {"requests": {"cpu": -1}}}}, "not a quantity"),
        ({"deployment": {"strategy": {"rollingUpdate": {"maxSurge": "0%"}}}}, "cannot both be 0"),
        ({"imageCache": {"sizeLimit": "10m"}}, "at least 1Mi"),
        *(
            ({"dbPurge": {"schedule": bad}}, "five cron fields")
            for bad in ("", "* * * *", "5-1 * * * *", "*/0 * * * *", "0 0 0 * *", "0 0 * * 7", "TZ=UTC * * * * *")
        ),
        *(
            ({"policyOverrides": {"rules": {"a": bad}}}, "policy language")
            for bad in ("admin", "role:a or admin", "(role:a", "role:a role:b", "not " * 1000 + "@")
        ),
    ],
)
def test_refusals_name_the_cause_and_no_secret(spec, words):
    with pytest.raises(Invalid) as refusal:
        files(**spec)

    assert words in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("schedule", ["@daily", "*/15 0-6,23 ? JAN-mar mon", "0 0 31 12 0", "5/10  * * * *"])
def test_schedules(schedule):
    assert World.installed({"dbPurge": {"schedule": schedule}}).all("CronJob")[0]["spec"]["schedule"] == schedule


@pytest.mark.parametrize(
    ("engine", "query"),
    [
        ("mysql", {"ssl_ca", "ssl_cert", "ssl_key"}),
        ("postgresql", {"sslrootcert", "sslcert", "sslkey", "sslmode"}),
    ],
)
def test_every_pod_gets_the_database_tls_files_and_only_the_api_is_selected(engine, query):
    world = World(database={"engine": engine, "host": "2001:db8::1", "tls": TLS})
    install(world.set_secret("tls", **dict.fromkeys(("ca.crt", "tls.crt", "tls.key"), "pem")))
    url = sqlalchemy.make_url(environment(world)["OS_DATABASE__CONNECTION"])
    assert (url.host, set(url.query)) == ("2001:db8::1", query)

    for owner in (("Deployment", "glance"), ("Job", "glance-db-sync"), ("CronJob", "glance-db-purge")):
        pod = world.pod_spec(*owner)
        (volume,) = [each for each in pod["volumes"] if each["name"] == "tls"]
        for container in pod["containers"] + pod.get("initContainers", []):
            (folder,) = [each["mountPath"] for each in container["volumeMounts"] if each["name"] == "tls"]
            mounted = {f"{folder}/{item['path']}" for item in volume["secret"]["items"]}
            assert mounted == set(url.query.values()) - {"verify-full"}
    selector = world.objects["Service", "glance"]["spec"]["selector"]
    assert not selector.items() <= world.job("sync")["spec"]["template"]["metadata"]["labels"].items()


@pytest.mark.parametrize(
    ("release", "server", "program"),
    [(NEW, {}, "glance-api"), (NEW, {"uwsgi": {}}, "uwsgi"), (OLD, {}, "uwsgi"), (OLD, {"uwsgi": {}}, "uwsgi")],
)
def test_the_server_and_the_deprecated_workers(release, server, program):
    plain, with_workers = (World.installed(at(release), apiServer=server | more) for more in ({}, {"workers": 9}))

    assert plain.pod_spec()["containers"][0]["command"][0] == program
    assert plain.pod_spec() == with_workers.pod_spec()


def test_an_ipv6_cluster_gets_brackets():
    world = World.installed(at(NEW))
    world.objects["Service", "glance"]["spec"]["clusterIP"] = "2001:db8::10"

    assert world.converge().pod_spec()["containers"][0]["env"][-1]["value"] == "http://[$(POD_IP)]:9292"


def test_a_third_party_store_type():
    def needs(store):
        options = {
            "pool": store.settings["pool"],
            "owner": store.glance,
            "key": SecretKey("glance-keystone", "password"),
        }
        mounts = [Mount("/etc/tape", {"configMap": {"name": "tape"}}, read_only=True)]
        return StoreNeeds(options=options, mounts=mounts, cluster_roles=["tape-robot"])

    backends = {"tape": SimpleNamespace(schema={}, needs=needs)}
    world = World.installed({"stores": [{"name": "cold", "type": "tape", "tape": {"pool": "a$b"}}]}, backends=backends)

    assert world.all("ConfigMap")[0]["data"]["stores.conf"] == "[cold]\nowner = glance\npool = a\\$b\n"
    assert environment(world)["OS_COLD__KEY"] == "keystone-password"
    assert world.pod_spec()["volumes"][-1]["configMap"] == {"name": "tape"}
    assert world.all("RoleBinding")[0]["roleRef"]["name"] == "tape-robot"
    assert world.pod_spec()["automountServiceAccountToken"]
    assert not world.pod_spec("Job", "glance-db-sync")["automountServiceAccountToken"]
    with pytest.raises(Invalid, match="its backend failed with KeyError"):
        files(backends, stores=[{"name": "cold", "type": "tape"}])


def test_the_command_finds_its_backends_and_says_where_it_runs(monkeypatch, capsys, caplog):
    caplog.set_level("NOTSET", "oslo_policy")  # so that the level is put back after `main` has raised it
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)

    assert load_backends().keys() >= {"csi", "file", "s3"}
    assert main(["--namespace", "glance"]) == 1
    assert "the operator runs in a Pod" in capsys.readouterr().err
