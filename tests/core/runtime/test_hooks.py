"""The order of listeners, and what a plugin's factory can do with the service."""

from types import SimpleNamespace

import pytest

from glance_core import Glance
from glance_core.errors import ConfigError
from glance_core.ports import hookimpl


def test_listeners_run_in_the_order_of_the_other_hooks(make_glance_service):
    heard, asked = [], []

    def plugin(name, **marks):
        class Plugin:
            @hookimpl(**marks)
            def on_event(self):
                heard.append(name)

            @hookimpl(**marks)
            def check_create(self):
                asked.append(name)

        return lambda context: Plugin()

    hooks = {"a": plugin("last", trylast=True), "b": plugin("first", tryfirst=True), "c": plugin("plain")}
    make_glance_service(hooks=hooks).as_admin().images.create()

    assert heard == asked == ["first", "plain", "last"]


def test_a_hooks_factory_can_read_from_the_service_and_keep_its_session(make_glance_service):
    kept = SimpleNamespace()

    def factory(context):
        kept.session = context.shared(Glance).as_admin()
        kept.at_start = [store.id for store in kept.session.info.stores()], list(kept.session.images.list())

    glance = make_glance_service(hooks={"mine": factory})

    assert kept.at_start == (["local"], [])
    assert glance.as_admin().images.get(kept.session.images.create(name="later").id).name == "later"


def test_a_hooks_factory_cannot_write_past_the_vetoes_that_are_not_loaded(make_glance_service):
    with pytest.raises(ConfigError, match="may only read from the service"):
        make_glance_service(hooks={"mine": lambda context: context.shared(Glance).as_admin().images.create()})


def test_a_part_of_the_service_that_uses_it_too_early_is_told_so(make_glance_service):
    with pytest.raises(ConfigError, match="uses the service while it is built from that plugin"):
        make_glance_service(inspectors={"mine": lambda context: context.shared(Glance).as_admin()})
