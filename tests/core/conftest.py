import pytest

from glance_core import Caller
from glance_core.fetch import resume
from tests.support.origin import LOOPBACK_ALLOWED


@pytest.fixture
def member():
    """A function that returns a project member's session with a service."""

    def session(glance, project="p1", roles=("member", "reader")):
        return glance.acting_as(Caller(project_id=project, user_id=f"user-of-{project}", roles=roles))

    return session


@pytest.fixture
def queued():
    """A function that adds a raw image and returns its id."""
    return lambda images, **fields: images.create(disk_format="raw", container_format="bare", **fields).id


@pytest.fixture
def stored(queued):
    """As `queued`, with data."""
    return lambda images, data, **fields: images.upload(queued(images, **fields), data).id


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(resume, "FIRST_PAUSE", 0.001)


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
