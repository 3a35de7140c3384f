"""Imports through third parties' methods and steps."""

import io
from types import SimpleNamespace

import pytest

from glance_core import Status
from glance_core.errors import NotFound
from glance_core.ports import Payload


def not_found(*arguments):
    raise NotFound("The registry has no such tag.")


def method(open, starts_from=Status.QUEUED):
    return lambda context: SimpleNamespace(starts_from=starts_from, check=lambda request: None, open=open)


def step(apply, **attributes):
    return lambda context: SimpleNamespace(apply=apply, **attributes)


def data(*arguments):
    return Payload(stream=io.BytesIO(b"data"))


def imported(glance, queued):
    session = glance.as_admin()
    task = session.tasks.wait(session.imports.start(image_id := queued(session.images), "mine").id)
    return task, session.images.get(image_id)


@pytest.mark.parametrize(
    ("opened", "apply"),
    [
        pytest.param(not_found, data, id="method"),
        pytest.param(data, not_found, id="step"),
        pytest.param(data, lambda *_: Payload(stream=SimpleNamespace(read=not_found, close=int)), id="stream"),
        pytest.param(lambda *_: Payload(stream=io.BytesIO(), verify=not_found), data, id="verify"),
    ],
)
def test_a_plugins_not_found_keeps_its_message(make_glance_service, queued, opened, apply):
    glance = make_glance_service(import_methods={"mine": method(opened)}, import_steps={"mine": step(apply)})

    task, image = imported(glance, queued)

    assert (task.message, image.status) == ("The registry has no such tag.", "queued")


def test_steps_run_as_listed_after_those_that_run_first(make_glance_service, queued):
    ran = []

    def noting(name, **attributes):
        return step(lambda payload, *_: ran.append(name) or payload, **attributes)

    steps = {"z": noting("z"), "a": noting("a"), "unpack": noting("unpack", runs_first=True)}
    config = {"image_import_opts": {"image_import_plugins": "[z,no_op,a,unpack]"}}

    task, _ = imported(make_glance_service(config, import_methods={"mine": method(data)}, import_steps=steps), queued)

    assert (task.status, ran) == ("success", ["unpack", "z", "a"])


def test_a_steps_own_verify_is_called_too(make_glance_service, queued):
    called = []
    opened = method(lambda *_: Payload(stream=io.BytesIO(b"data"), verify=lambda: called.append("method")))
    checking = step(lambda payload, *_: Payload(stream=payload.stream, verify=not_found))

    task, image = imported(
        make_glance_service(import_methods={"mine": opened}, import_steps={"mine": checking}), queued
    )

    assert (called, task.message, image.status) == (["method"], "The registry has no such tag.", "queued")
