"""A plugin that does not fit its port is told why."""

from types import SimpleNamespace

import pytest

from glance_core import Status
from glance_core.ports import hookimpl
from glance_core.runtime.plugin_checks import fault


def anything(*arguments):
    pass


async def awaited(*arguments):
    pass


def store(**members):
    return SimpleNamespace(**dict.fromkeys(["owns", "open", "stat", "create", "delete"], anything) | members)


def method(starts_from):
    return SimpleNamespace(starts_from=starts_from, check=anything, open=anything)


def hook(function, **marks):
    return SimpleNamespace(check_upload=hookimpl(**marks)(function))


async def async_veto(image):
    pass


MISFITS = [
    ("stores", dict, "returns the class dict, not an instance"),
    ("stores", store(open=lambda url: None), "is no Store: its open must take (url, request)"),
    ("stores", store(owns=lambda url, request: None), "its owns must take (url)"),
    ("stores", store(owns=True), "its owns is not a method"),
    ("stores", store(delete=awaited), "is no WritableStore: its delete is async"),
    ("stores", store(abandon=lambda: None), "is no Recoverable: its abandon must take (request)"),
    ("import_steps", SimpleNamespace(apply=lambda payload: None), "must take (payload, request, workspace)"),
    ("import_methods", method("queued"), "starts_from is 'queued', not one of Status.QUEUED"),
    ("import_methods", method(Status.SAVING), "not one of Status.QUEUED, Status.UPLOADING, Status.ACTIVE"),
    ("policy_engines", SimpleNamespace(decide=awaited), "its decide is async"),
    ("hooks", dict, "returns the class dict"),
    ("hooks", hook(async_veto), "async hook check_upload"),
    ("hooks", hook(lambda image: (yield)), "check_upload that yields"),
    ("hooks", hook(lambda image, size=None: None), "would never get size"),
    ("hooks", hook(lambda *, image: None), "would never get image"),
    ("hooks", SimpleNamespace(on_event=hookimpl(wrapper=True)(lambda event: (yield))), "wrapper for on_event"),
    ("hooks", SimpleNamespace(on_event=hookimpl(hookwrapper=True)(lambda event: (yield))), "would never run"),
]


@pytest.mark.parametrize(("kind", "plugin", "cause"), MISFITS, ids=[cause for *_, cause in MISFITS])
def test_a_misfit_is_named(kind, plugin, cause):
    assert cause in fault(f"glance_core.{kind}", plugin)


@pytest.mark.parametrize(
    ("kind", "plugin"),
    [
        ("stores", store(open=lambda where, how, retries=3: None, owns={"a"}.__contains__, stat=max, entries={})),
        ("import_methods", method(Status.UPLOADING)),
        ("hooks", None),
        ("hooks", hook(lambda image, most=3: None)),
        ("hooks", hook(lambda image: (yield), wrapper=True)),
    ],
)
def test_what_can_be_called_as_the_port_says_fits(kind, plugin):
    assert fault(f"glance_core.{kind}", plugin) is None
