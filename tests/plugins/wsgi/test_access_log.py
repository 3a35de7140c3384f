"""What a request's line says: the client, the query, the bytes and the agent."""

import logging
import re
import socket
from contextlib import ExitStack

import pytest
from webob import Request, Response

from glance_plugins.wsgi import Route, make_app
from glance_plugins.wsgi.http.shown_query import shown_query
from tests.plugins.wsgi.server.test_server import WATCH_SENDFILE
from tests.support.client import MEMBER, Client, until
from tests.support.disks import MIB, noise
from tests.support.servers import Server, Uwsgi

BEHIND_PROXY = {"oslo_middleware": {"enable_proxy_headers_parsing": True}}
PEER = "192.0.2.1"


@pytest.fixture
def line_of(caplog):
    def line_of(app, path="/v2/images", headers=None, **environ):
        caplog.clear()
        request = Request.blank(path, {"REMOTE_ADDR": PEER, **environ}, headers=MEMBER | (headers or {}))
        _ = request.get_response(app).body
        (line,) = (each.getMessage() for each in caplog.records if each.name.endswith("access_log"))
        return line

    caplog.set_level(logging.INFO, "glance.plugins.wsgi")
    return line_of


def test_a_client_cannot_choose_its_address(app, line_of):
    assert line_of(app, headers={"X-Forwarded-For": "10.0.0.1", "Forwarded": "for=10.0.0.2"}).startswith(f"{PEER} GET ")


@pytest.mark.parametrize("hops", [1, 2])
def test_behind_proxies_it_is_the_address_that_the_outermost_saw(make_glance, line_of, hops):
    app = make_app(make_glance({**BEHIND_PROXY, "DEFAULT": {"proxy_hops": hops}}))
    for header, value, expected in [
        ("X-Forwarded-For", "10.0.0.1", "10.0.0.1"),
        ("X-Forwarded-For", "6.6.6.6, 10.0.0.1:5000", "10.0.0.1"),
        ("X-Forwarded-For", "2001:db8::1%any text", "2001:db8::1"),
        ("X-Forwarded-For", "6.6.6.6, no address", PEER),
        ("Forwarded", 'for="6.6.6.6, proto=https;For="[2001:db8::1]:80"', "2001:db8::1"),
        ("Forwarded", "for=6.6.6.6, proto=https", PEER),
        ("Forwarded", "for=_hidden", PEER),
        ("X-Real-IP", "6.6.6.6", PEER),
    ]:
        inner = ", for=10.9.9.9" if header == "Forwarded" else ", 10.9.9.9"
        assert line_of(app, headers={header: value + inner * (hops - 1)}).split()[0] == expected, value
    assert line_of(app, headers={"X-Forwarded-For": "10.0.0.1", "Forwarded": "for=6.6.6.6"}).split()[0] == "10.0.0.1"


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("limit=5&sort=name:asc,id&size_min=1&name=d%C3%A9bian+13", None),
        ("limit=5&token=s3cret&X-Amz-Signature=s3cret", "limit=5&token=***&X-Amz-Signature=***"),
        ("s3cret&s3cret==&&a/s3cret=1", "***&***&***"),
        ("name=https%3A%2F%2Fhost/s3cret&tag=me:s3cret@host", "name=***&tag=***"),
        ("limit=5;token=s3cret", "limit=***"),
        ('name=a b"\n\xe9', "name=a%20b%22%0A%E9"),
    ],
)
def test_the_query_has_no_secrets(query, shown):
    assert shown_query(query) == (shown or query)


def test_a_users_text_is_escaped_and_cut(app, line_of):
    odd = line_of(app, "/v2/images?limit=1&key=s3cret", {"User-Agent": 'a"\\\r\n\x1b[2J\x85 %s'}, REQUEST_METHOD="A\nB")
    long = line_of(app, f"/v2/{'p' * 5000}?name={'q' * 5000}", {"User-Agent": "\x00" * 5000})

    assert odd.startswith(rf"{PEER} A\nB /v2/images?limit=1&key=*** 405 in ")
    assert r'agent "a\x22\\\r\n\x1b[2J\x85 %s": ' in odd
    assert (odd.isprintable(), long.isprintable(), len(long) < 1500) == (True, True, True)


def test_the_bytes_of_a_plugins_route(make_glance_service, line_of):
    route = Route("POST", "/v2/echo", lambda request, session: Response(app_iter=iter([request.body] * 3)))
    app = make_app(make_glance_service(routes={"echo": lambda context: [route]}))

    line = line_of(app, "/v2/echo", REQUEST_METHOD="POST", CONTENT_LENGTH="4", **{"wsgi.input": Stream(b"data")})

    assert "received 4, sent 12," in line


class Stream:
    def __init__(self, data):
        self._data = data

    def read(self, size=-1):
        data, self._data = self._data, b""
        return data


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Server, Uwsgi])
def test_the_bytes_are_those_that_moved_and_a_downloads_line_comes_at_its_end(kind, tmp_path):
    def lines(agent):
        pattern = rf'127\.0\.0\.1 (\w+) \S+ (\d+) in [\d.]+ s, received (\d+), sent (\d+), agent "{agent}"'
        return [(method, *map(int, rest)) for method, *rest in re.findall(pattern, server.log.read_text())]

    def as_agent(name):
        return Client(server.port, MEMBER | {"User-Agent": name})

    data = noise(MIB) * 48
    (tmp_path / "sitecustomize.py").write_text(WATCH_SENDFILE)
    server = kind(tmp_path)
    with ExitStack() as running:
        running.callback(server.start(PYTHONPATH=str(tmp_path), SENDFILE_LOG=str(tmp_path / "sendfile")).stop)
        image = server.client.create()
        as_agent("chunked").upload(image, iter([data]))
        as_agent("whole").download(image)
        assert kind is Uwsgi or sum(map(int, (tmp_path / "sendfile").read_text().split())) > len(data) // 2
        as_agent("range").download(image, {"Range": "bytes=5-14"})
        as_agent("head").call("HEAD", f"/v2/images/{image}/file")
        refused = as_agent("refused").upload(image, b"unread")
        server.half_upload(server.client.create(), b"12345678").close()
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
            head = "".join(f"{name}: {value}\r\n" for name, value in as_agent("quitter").headers.items())
            connection.sendall(f"GET /v2/images/{image}/file HTTP/1.1\r\nHost: a\r\n{head}\r\n".encode())
            assert connection.recv(12).endswith(b"200")
            server.client.show(image)
            assert lines("quitter") == []

        assert until(lambda: lines("chunked")) == [("PUT", 204, len(data), 0)]
        assert until(lambda: lines("whole")) == [("GET", 200, 0, len(data))]
        assert until(lambda: lines("range")) == [("GET", 206, 0, 10)]
        assert until(lambda: lines("head")) == [("HEAD", 200, 0, 0)]
        assert until(lambda: lines("refused")) == [("PUT", 409, 0, len(refused.body))]
        assert until(lambda: [each[2] for each in lines("-") if each[:2] == ("PUT", 400)])[0] <= 4
        ((*_, sent),) = until(lambda: lines("quitter"))
        assert 0 < sent < len(data)
