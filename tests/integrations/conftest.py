import uuid
from dataclasses import dataclass

import pytest

from tests.support.keystone import Keystone
from tests.support.processes import free_port


@dataclass
class User:
    name: str
    id: str
    project_id: str
    headers: dict


@pytest.fixture(scope="session")
def keystone(tmp_path_factory):
    with Keystone(tmp_path_factory.mktemp("keystone")) as server:
        yield server


@pytest.fixture(scope="session")
def keystone_config(keystone):
    """A function that returns the sections of a service that uses Keystone, with changes laid over them."""
    base = keystone.glance_config(f"http://127.0.0.1:{free_port()}")
    return lambda **changes: {name: base.get(name, {}) | changes.get(name, {}) for name in base | changes}


@pytest.fixture(scope="session")
def new_user(keystone):
    """A function that makes a member of a new project, which has the given limits."""

    def make(**limits):
        name = uuid.uuid4().hex
        user_id, project_id = keystone.add_user(name, name)
        if limits:
            keystone.set_limits(project_id, **limits)
        return User(name, user_id, project_id, {"X-Auth-Token": keystone.token(name, name)})

    return make


@pytest.fixture(scope="session")
def alice(new_user):
    return new_user()


@pytest.fixture
def keystone_api(make_api, keystone_config, alice):
    """As `make_api`, in the keystone flavor and as Alice. Keywords are config sections."""

    def make(files=None, **changes):
        return make_api(keystone_config(**changes), flavor="keystone", files=files).acting_as(alice.headers)

    return make
