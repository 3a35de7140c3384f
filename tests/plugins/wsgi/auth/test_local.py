"""Whom local mode takes for its user."""

import os
import socket
import struct

import pytest
from webob import Request

from glance_core.errors import Unauthenticated
from glance_plugins.wsgi.auth import peer
from glance_plugins.wsgi.auth.local import LocalAdmin


@pytest.mark.parametrize(
    "header",
    [
        *("Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-Ip", "X-Client-Ip", "True-Client-Ip"),
        *("Cf-Connecting-Ip", "X-Original-Uri", "X-Envoy-External-Address", "X-Glance-Forwarded"),
    ],
)
def test_a_request_that_a_proxy_forwarded_is_not_the_users(make_glance_plugin, own_connection, header):
    request = Request.blank("/", {"gunicorn.socket": own_connection, "REMOTE_ADDR": "127.0.0.1"}, headers={header: ""})

    with pytest.raises(Unauthenticated, match=f"proxy forwarded, and this one has {header}"):
        make_glance_plugin(LocalAdmin).identify(request)


def test_a_server_that_hides_the_connection_lets_nobody_in(make_glance_plugin):
    with pytest.raises(Unauthenticated, match="only the user who started it"):
        make_glance_plugin(LocalAdmin).identify(Request.blank("/", remote_addr="127.0.0.1"))


@pytest.fixture
def ends():
    """The client's and the server's end of a connection."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as client,
        listener.accept()[0] as accepted,
    ):
        yield client, accepted


def test_a_client_is_known_until_it_closes_its_socket(ends):
    client, accepted = ends

    client.shutdown(socket.SHUT_WR)
    assert peer.user_of(accepted) == os.geteuid()
    client.close()
    assert peer.user_of(accepted) is None


def test_a_later_connection_between_the_same_ports_does_not_vouch_for_an_earlier_one():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as first:
            first.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            accepted, source = listener.accept()

        with accepted, socket.create_connection(listener.getsockname(), source_address=source):
            assert peer.user_of(accepted) is None
