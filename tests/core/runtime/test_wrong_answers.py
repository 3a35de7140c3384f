"""A plugin that returns the wrong thing fails the request, and never lets it through."""

import io
import sys
from types import SimpleNamespace

import pytest

from glance_core import Caller, Status
from glance_core.errors import ConfigError, Unavailable
from glance_core.ports import Payload, hookimpl
from glance_plugins.stores.file import FileStore


def new_image(session):
    return session.images.create(disk_format="raw", container_format="bare").id


def answering(hook, answer):
    plugin = type("Plugin", (), {hook: hookimpl(lambda self: answer)})
    return {"mine": lambda context: plugin()}


@pytest.mark.parametrize("answer", [False, True, "no"])
def test_a_veto_that_returns_refuses(make_glance_service, answer):
    images = make_glance_service(hooks=answering("check_create", answer)).as_admin().images

    with pytest.raises(Unavailable, match="check_create returned a value"):
        images.create()
    assert list(images.list()) == []


@pytest.mark.parametrize("answer", [["false"], [1], [None], True, None, [], [True, True], iter([True]), "y"])
def test_a_policy_engine_must_answer_each_target_with_a_bool(make_glance_service, answer):
    glance = make_glance_service(policy_engines={"mine": lambda context: SimpleNamespace(decide=lambda *_: answer)})

    with pytest.raises(Unavailable, match="True or False for each target"):
        glance.acting_as(Caller(project_id="p1")).images.create()


def test_a_wrong_tap_leaves_the_image_queued(make_glance_service):
    session = make_glance_service(hooks=answering("tap_stream", print)).as_admin()

    with pytest.raises(Unavailable, match="failed in a stream tap"):
        session.images.upload(image := new_image(session), b"data")
    assert session.images.get(image).status == "queued"


def test_a_download_hook_must_return_a_reader(make_glance_service):
    session = make_glance_service(hooks=answering("open_download", b"data")).as_admin()
    image = session.images.upload(new_image(session), b"data")

    with pytest.raises(AttributeError, match="size"):
        session.images.download(image.id)


@pytest.mark.parametrize(
    ("method", "answer", "cause"),
    [
        ("create", None, "abort"),
        ("create", SimpleNamespace(write=len, commit=lambda: "file:///a", abort=int), "metadata"),
        ("open", io.BytesIO(), "size"),
    ],
)
def test_a_store_must_return_what_its_port_says(make_glance_service, tmp_path, method, answer, cause):
    store = type("Store", (FileStore,), {method: lambda *_: answer})
    session = make_glance_service({"mine": {"filesystem_store_datadir": tmp_path}}, stores={"mine": store}).as_admin()

    with pytest.raises(AttributeError, match=cause):
        session.images.download(session.images.upload(new_image(session), b"data").id)


@pytest.mark.parametrize("opened", [io.BytesIO(), Payload(stream=io.BytesIO())], ids=["method", "step"])
def test_an_import_method_and_a_step_must_return_a_payload(make_glance_service, opened):
    method = SimpleNamespace(starts_from=Status.QUEUED, check=lambda request: None, open=lambda *_: opened)
    session = make_glance_service(
        import_methods={"mine": lambda context: method},
        import_steps={"mine": lambda context: SimpleNamespace(apply=lambda *_: None)},
    ).as_admin()

    task = session.tasks.wait(session.imports.start(image := new_image(session), "mine").id)

    assert task.status == "failure"
    assert session.images.get(image).status == "queued"


def test_a_factory_that_exits_is_named(make_glance_service):
    with pytest.raises(ConfigError, match=r"plugin mine of glance_core\.hooks failed to start: SystemExit"):
        make_glance_service(hooks={"mine": lambda context: sys.exit("no licence")})
