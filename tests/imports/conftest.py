import pytest

from glance_core import Caller
from glance_core.runtime import resuming
from tests.support.origin import LOOPBACK_ALLOWED


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(resuming, "FIRST_PAUSE", 0.001)


@pytest.fixture
def make_session(make_glance):
    """A member's session with a service that may fetch from loopback. `session.glance` is the service."""

    def make(config=None, **options):
        glance = make_glance(LOOPBACK_ALLOWED | (config or {}), **options)
        session = glance.acting_as(Caller(project_id="p1", user_id="u1", roles={"member", "reader"}))
        session.glance = glance
        return session

    return make


@pytest.fixture
def session(make_session):
    return make_session()
