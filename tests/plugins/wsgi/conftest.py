import socket
import uuid

import pytest

from glance_plugins.wsgi import make_app
from tests.support.client import Client, identity
from tests.support.config import open_glance


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with open_glance(tmp_path_factory.mktemp("api")) as glance:
        yield make_app(glance)


@pytest.fixture
def api(app):
    """A member of a new project, on the module's one service."""
    return Client(app, identity(uuid.uuid4().hex))


@pytest.fixture
def own_connection():
    """The server's end of a connection that this user made."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        yield accepted
