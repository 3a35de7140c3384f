import pytest

from glance_core import Caller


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
