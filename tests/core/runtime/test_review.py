"""Start-up names what a config says in vain, and nothing else."""

import pytest
from oslo_config import cfg

from glance_core import Glance, PluginContext
from glance_core.errors import ConfigError
from glance_core.runtime.review.findings import Review
from glance_plugins.wsgi import make_app
from tests.support.config import open_glance, write_config
from tests.support.programs import ROOT


@pytest.fixture
def start(make_glance, caplog):
    """A function that starts a service with more text in its config, and returns the warnings."""

    def start(text="", policy="", **options):
        make_glance(files={"more.conf": text, "policy.yaml": policy}, **options)
        return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]

    return start


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "[DEFAULT]\nimage_size_cpa = s3cret",
            "image_size_cpa is ignored: nothing reads it. Did you mean image_size_cap?",
        ),
        ("[DEFAULT]\nImage-Size-Cap = 1", "Did you mean image_size_cap?"),
        ("[DEFAULT]\nimage_size_c\u0430p = 1", "image_size_c\\u0430p is ignored"),
        ("[DEFAULT]\nallowed_ports = 1", "It belongs in [import_filtering_opts]."),
        ("[DEFAULT]\nallowed_prts = 1", "Did you mean allowed_ports, in [import_filtering_opts]?"),
        ("[database]\nimage_size_cap = 1", "It belongs in [DEFAULT]."),
        ("[DEFAULT]\nfilesystem_store_datadir = /a", "It belongs in [store1] or"),
        ("[DEFAULT]\nconfig_dir = /a", "config_dir is ignored"),
        ("[DEFAULTS]\nworkers = 1", "Did you mean [DEFAULT]?"),
        ("[keystone_authtokn]\nauth_type = password\npassword = s3cret", "Did you mean [keystone_authtoken]?"),
        ("[keystone_authtoken]\npasword = s3cret", "Did you mean password?"),
        ("[oslo_messaging_rabbit]\nrabbit_ha_queue = 1", "Did you mean rabbit_ha_queues?"),
        ("[keystone_authtoken]\npassword s3cret==", "password ... is ignored"),
        ("[keystone_authtokn]\npassword s3cret==", "is ignored, with password ..."),
        ("[DEFAULT]\ns3cret@mq:5672/", "a line that starts with no option's name is ignored"),
        ("[oslo_concurrency]\nlock_pth = /a", "lock_pth is ignored"),
        ("[stoer1]\nfilesystem_store_datadir = /a", "No store in enabled_backends has that id. Did you mean [store1]?"),
        ("[ceph]\nrbd_store_pool = images", "[ceph] is ignored, with rbd_store_pool"),
        ("[store1]\nfilesystem_store_dir = /a", "Did you mean filesystem_store_datadir?"),
        ("[store1]\ns3_store_bucket = a", "[store1] s3_store_bucket is ignored"),
        ("[glance_store]\nfilesystem_thin_provisioning = true", "It belongs in [store1] or"),
        ("[taskflow_executor]\nconversion_format = raw", "has no effect in this service"),
        ("[DEFAULT]\nimage_tag_quota = 1\nimage_tag_quota = 2", "image_tag_quota is given 2 times"),
        ("[store1]\nstore_description = Fast\n  weight = 3", "weight is indented, so it is read as more of store_desc"),
        ("[keystone_authtoken]\npassword = s3cret # ours", "password is read with what looks like a comment"),
        ("[inject_metadata_properties]\nignore_user_roles = admin s3cret", "ignore_user_roles is read as one item"),
    ],
)
def test_a_mistake_is_named_once(start, text, words):
    (warning,) = start(text)

    assert words in warning
    assert "more.conf: " in warning
    assert "s3cret" not in warning


def test_a_comment_that_is_left_out_is_not_named(start):
    assert start("[DEFAULT]\nuser_storage_quota = 1 GiB # for now") == []


def test_a_misspelt_variable_is_named_but_not_another_services(start, monkeypatch):
    monkeypatch.setenv("OS_DEFAULT__IMAGE_SIZE_CPA", "1")
    monkeypatch.setenv("OS_LIBVIRT__VIRT_TYPE", "kvm")

    (warning,) = start()

    assert warning.startswith("environment variable OS_DEFAULT__IMAGE_SIZE_CPA: ")


def test_what_is_read_later_or_does_no_harm_is_not_named(start):
    text = """
[DEFAULT]
bind_port = 1
transport_url = rabbit://broker
log_dir = /a
verbose = true
wakeup_time = 5
[keystone_authtoken]
auth_section = login
memcached_servers = a:1
[login]
auth_type = v3oidcpassword
client_id = a
[oslo_limit]
valid_interfaces = internal
[barbican]
barbican_endpoint_type = internal
[image_conversion]
output_format = raw
[database]
db_max_retries = -1
[glance_store]
filesystem_store_datadir = /a
stores = file
[backend_defaults]
weight = 3
[store1]
filesystem_store_timeout = 0
[rbd]
rbd_store_pool = images
[empty]
"""
    assert start(text) == []


def test_no_option_of_the_sample_is_named(tmp_path):
    sample = (ROOT / "etc/glance-api.conf.sample").read_text().splitlines()
    lines = [each.removeprefix("#") for each in sample if each[:1] == "[" or (each[:1] == "#" and each[1:2].isalpha())]
    etc = write_config(tmp_path)
    (etc / "a.conf").write_text("\n".join(lines))

    findings = Review(PluginContext.from_config(etc), is_running=False).findings()

    assert [text for _, text in findings if "ignored" in text] == []


def test_what_a_plugin_reads_without_listing_it_is_not_named(tmp_path):
    context = PluginContext.from_config(write_config(tmp_path, {"mine": {"colour": "red", "color": "red"}}))
    context.options([cfg.StrOpt("colour")], "mine")

    ((_, text),) = Review(context, is_running=True).findings()

    assert text == "[mine] color is ignored: nothing reads it. Did you mean colour?"


def test_a_local_catalog_names_mistakes_too(tmp_path, caplog):
    (tmp_path / "a.conf").write_text("[DEFAULT]\nimage_size_cpa = 1\n")

    with Glance.open(tmp_path) as glance:
        glance.review_config()

    assert caplog.text.count("Did you mean image_size_cap?") == 1


def test_a_rule_that_nothing_asks_is_named(start):
    policy = 'delete_images: "rule:lonely"\nlonely: "!"\nget_image: "rule:staff"\nstaff: "role:staff"'

    misspelt, lonely = start(policy=policy)

    assert misspelt.endswith("'delete_images' names no rule, and has no effect. Did you mean delete_image?")
    assert "'lonely'" in lonely


@pytest.mark.parametrize(
    "policy",
    ['get_image: "!"\n"get_image": "@"', '{"get_image": "!", "get_image": "@"}', "{get_image: [], get_image: '!'}"],
)
def test_a_rule_with_two_checks_is_refused(start, policy):
    with pytest.raises(ConfigError, match=r"policy\.yaml: rule 'get_image' is given twice"):
        start(policy=policy)


def test_a_rule_may_be_repeated_as_it_is(start):
    assert start(policy="get_image: role:a\nget_image: 'role:a'") == []


def test_a_frontend_names_mistakes_once_its_plugins_have_read_their_options(install, tmp_path, caplog):
    plugin = "from oslo_config import cfg\ndef routes(context):\n    context.options([cfg.StrOpt('colour')], 'mine')"
    install(plugin, "[glance_wsgi.routes]\nsample = sample_plugin:routes")

    with open_glance(tmp_path, {"mine": {"colour": "red", "color": "red"}}) as glance:
        make_app(glance)

    assert [each.partition(": ")[2] for each in caplog.messages] == [
        "[mine] color is ignored: nothing reads it. Did you mean colour?"
    ]


def test_the_options_of_a_bridged_store_are_known_before_it_is_opened(tmp_path):
    ceph = {"rbd_store_pool": "images", "rbd_store_chunk_size": "8 MiB", "rbd_store_usr": "glance"}
    config = {
        "DEFAULT": {"enabled_backends": "store1:file,rbd:rbd"},
        "rbd": ceph,
        "glance_store": {"rbd_store_pool": 1},
    }
    context = PluginContext.from_config(write_config(tmp_path, config, stores=["store1"]))

    ((_, text),) = Review(context, is_running=False).findings()

    assert text == "[rbd] rbd_store_usr is ignored: nothing reads it. Did you mean rbd_store_user?"
