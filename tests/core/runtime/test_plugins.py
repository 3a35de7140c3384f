"""Discovery and hooks, with a distribution that each test installs for itself."""

import re
import sys
import textwrap
from types import SimpleNamespace

import pytest

from glance_core.errors import ConfigError, Forbidden, Unavailable
from tests.support.config import data_files

HEAD = """
from glance_core.errors import Forbidden
from glance_core.ports import Findings, hookimpl

seen = []
"""


@pytest.fixture
def install(install):
    """A function that installs the module `sample_plugin` with entry points of one group."""

    def install_in(group, source, **entry_points):
        lines = [f"{name} = sample_plugin:{target}" for name, target in entry_points.items()]
        install(HEAD + textwrap.dedent(source), "\n".join([f"[glance_core.{group}]", *lines]))

    return install_in


def seen():
    return sys.modules["sample_plugin"].seen


def test_a_plugin_is_chosen_by_name_reads_its_options_and_is_closed(install, make_glance, queued):
    source = """
        from oslo_config import cfg

        class Inspector:
            def __init__(self, context):
                self.size = context.options([cfg.IntOpt("size")], "sample").size
            def begin(self, request): return self
            def feed(self, chunk): pass
            def finish(self): return Findings(virtual_size=self.size)
            def close(self): seen.append("closed")
    """
    install("inspectors", source, sample="Inspector")

    with make_glance({"plugins": {"inspector": "sample"}, "sample": {"size": 42}}) as glance:
        images = glance.as_admin().images
        assert images.upload(queued(images), b"data").virtual_size == 42

    assert seen() == ["closed"]


BROKEN = {
    "typo": ("", "smaple", "no plugin 'smaple' is installed.*sample"),
    "broken import": ("import absent_module", "sample", "sample.*cannot be imported.*absent_module"),
    "syntax error": ("def (", "sample", "sample.*cannot be imported.*SyntaxError"),
    "missing factory": ("", "sample", "sample.*cannot be imported.*factory"),
    "factory returns nothing": ("def factory(context): pass", "sample", "sample.*returns nothing"),
    "misspelt method": (
        "class factory:\n  def __init__(self, context): pass\n  def bgein(self, request): pass",
        "sample",
        r"sample.*is no Inspector: it lacks begin$",
    ),
    "required option": (
        "from oslo_config import cfg\ndef factory(context): context.options([cfg.StrOpt('key', required=True)], 'own')",
        "sample",
        r"\[own\] key: must be set",
    ),
    "broken factory": ("def factory(context): 1 / 0", "sample", "sample.*failed to start.*ZeroDivisionError"),
}


@pytest.mark.parametrize(("source", "chosen", "message"), BROKEN.values(), ids=BROKEN)
def test_a_named_plugin_that_cannot_load_stops_start_up(install, make_glance, source, chosen, message):
    install("inspectors", source, sample="factory")

    with pytest.raises(ConfigError, match=message):
        make_glance({"plugins": {"inspector": chosen}})


@pytest.mark.parametrize(
    ("section", "option", "value", "meant"),
    [
        ("DEFAULT", "enabled_backends", "store1:fiel", "file"),
        ("DEFAULT", "enabled_backends", "store1:S3", "s3"),
        ("glance_store", "stores", "htp,file", "http"),
        ("DEFAULT", "enabled_import_methods", "[web_download]", "web-download"),
        ("image_import_opts", "image_import_plugins", "[conversion]", "image_conversion"),
        ("plugins", "inspector", "olso", "oslo"),
        ("plugins", "policy_engine", "oslo.policy", "oslo"),
        ("plugins", "upgrade_runner", "alembik", "alembic"),
        ("plugins", "inspector", "zzz" * 10_000, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_misspelt_name_suggests_the_nearest(make_glance_service, section, option, value, meant):
    config = {"DEFAULT": {"enabled_backends": ""}} if option == "stores" else {}
    config["glance_store"] = {"default_backend": "store1"} if option == "enabled_backends" else {}
    config[section] = config.get(section, {}) | {option: value}

    with pytest.raises(ConfigError, match=rf"glance-api.conf: \[{section}\] {option}: no plugin") as refusal:
        make_glance_service(config)

    assert re.findall(r"did you mean '(.*)'\?", str(refusal.value)) == ([meant] if meant else [])
    assert len(str(refusal.value)) < 500


def test_half_of_a_writable_store_stops_start_up(make_glance_service):
    store = SimpleNamespace(owns=None, open=None, stat=None, create=None, remove=None)

    with pytest.raises(ConfigError, match="is no WritableStore: it lacks delete"):
        make_glance_service(stores={"half": lambda context: store})


def test_a_veto_without_its_mark_stops_start_up(make_glance_service):
    with pytest.raises(ConfigError, match="check_create without @hookimpl"):
        make_glance_service(hooks={"guard": lambda context: SimpleNamespace(check_create=lambda: None)})


def test_a_broken_plugin_that_nobody_names_is_harmless(install, make_glance):
    install("stores", "import absent_module", sample="factory")

    assert make_glance().as_admin().images.create().status == "queued"


def test_a_built_in_plugin_cannot_be_shadowed(install, make_glance):
    install("policy_engines", "def factory(context): pass", oslo="factory")

    with pytest.raises(ConfigError, match="more than one"):
        make_glance()


@pytest.mark.parametrize(
    ("signature", "word"),
    [
        pytest.param("check_craete(self)", "check_craete", id="misspelt hook"),
        pytest.param("check_create(self, imgae)", "imgae", id="misspelt argument"),
    ],
)
def test_a_hook_that_would_never_run_stops_start_up(install, make_glance, signature, word):
    source = f"""
        class Plugin:
            def __init__(self, context): pass
            @hookimpl
            def {signature}: pass
    """
    install("hooks", source, sample="Plugin")

    with pytest.raises(ConfigError, match=word):
        make_glance()


GUARD = """
    class Guard:
        def __init__(self, context): pass
        def at(self, step):
            if step == {step!r}:
                raise {error}
        @hookimpl
        def check_create(self): self.at("check_create")
        @hookimpl
        def check_upload(self, size): self.at("check_upload")
        @hookimpl
        def tap_stream(self, image):
            self.at("tap_stream")
            return self
        def feed(self, chunk):
            self.at("feed")
            seen.append(bytes(chunk))
        def finish(self):
            self.at("finish")
            seen.append("finished")
"""


@pytest.mark.parametrize("step", ["check_create", "check_upload", "tap_stream", "feed", "finish"])
@pytest.mark.parametrize(
    ("error", "expected"),
    [
        pytest.param("Forbidden('no')", Forbidden, id="refusal"),
        pytest.param("KeyError('s3cret')", Unavailable, id="crash"),
    ],
)
def test_vetoes_and_taps_fail_closed(install, make_glance, stored, tmp_path, step, error, expected):
    install("hooks", GUARD.format(step=step, error=error), sample="Guard")
    images = make_glance().as_admin().images

    with pytest.raises(expected) as refusal:
        stored(images, b"data")

    assert "s3cret" not in str(refusal.value)
    assert [image.status for image in images.list()] == ([] if step == "check_create" else ["queued"])
    assert not data_files(tmp_path)


def test_a_tap_sees_the_whole_stream(install, make_glance, stored):
    install("hooks", GUARD.format(step="none", error="Exception"), sample="Guard")

    stored(make_glance().as_admin().images, [b"da", b"ta"])

    assert seen() == [b"data", "finished"]


def test_a_failing_listener_affects_neither_the_request_nor_other_listeners(install, make_glance, stored, caplog):
    source = """
        class Failing:
            def __init__(self, context): pass
            @hookimpl
            def on_event(self): raise RuntimeError("listener is down")

        class Recording(Failing):
            @hookimpl
            def on_event(self, event): seen.append((event.name, event.subject.status, event.error))

        def turned_off(context): return None
    """
    install("hooks", source, a="Failing", b="Recording", c="Failing", d="turned_off")
    images = make_glance().as_admin().images

    image = stored(images, b"data")
    with images.download(image) as data:
        data.read(1)
    images.delete(image)

    assert seen() == [
        ("image.create", "queued", None),
        ("image.update", "saving", None),
        ("image.prepare", "saving", None),
        ("image.upload", "active", None),
        ("image.activate", "active", None),
        ("image.update", "active", None),
        ("image.send", "active", "The download ended early."),
        ("image.delete", "deleted", None),
    ]
    assert "listener is down" in caplog.text
