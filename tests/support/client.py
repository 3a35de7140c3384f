"""Talking to the API, over a socket or straight to the WSGI application."""

import hashlib
import http.client
import json
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from webob import Request

OCTETS = {"Content-Type": "application/octet-stream"}
PATCH = {"Content-Type": "application/openstack-images-v2.1-json-patch"}


def identity(project, roles="member,reader"):
    """Headers that the trusted-auth flavor takes as a confirmed caller."""
    return {
        "X-Identity-Status": "Confirmed",
        "X-User-Id": f"user-of-{project}",
        "X-Project-Id": project,
        "X-Roles": roles,
    }


MEMBER = identity("p1")
ADMIN = identity("p0", "admin,member,reader")


def until(check, seconds=15):
    """Return the first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.02)
    return result


@dataclass
class Answer:
    status: int
    headers: Any
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        return self.body.decode()


class Client:
    """`target` is a loopback port or a WSGI application. `headers` go with every request.

    With `tls`, an SSL context, it speaks HTTPS.
    """

    def __init__(self, target, headers=MEMBER, tls=None):
        self.target, self.headers, self.tls = target, headers, tls

    def acting_as(self, headers):
        return Client(self.target, headers, self.tls)

    def call(self, method, path, body=None, headers=None):
        """A dict or list goes as JSON; over a socket, an iterator goes in chunks."""
        headers = {**self.headers, **(headers or {})}
        if isinstance(body, dict | list):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
        if callable(self.target):
            request = Request.blank(path, method=method, headers=headers, **({} if body is None else {"body": body}))
            response = request.get_response(self.target)
            return Answer(response.status_code, response.headers, response.body)
        kind = partial(http.client.HTTPSConnection, context=self.tls) if self.tls else http.client.HTTPConnection
        connection = kind("127.0.0.1", self.target, timeout=60, blocksize=1 << 20)
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.call("GET", path, None, headers)

    def create(self, disk_format="raw", **fields):
        answer = self.call("POST", "/v2/images", {"disk_format": disk_format, "container_format": "bare", **fields})
        assert answer.status == 201, answer.text
        return answer.json["id"]

    def show(self, image):
        answer = self.get(f"/v2/images/{image}")
        assert answer.status == 200, answer.text
        return answer.json

    def patch(self, image, *operations):
        return self.call("PATCH", f"/v2/images/{image}", list(operations), PATCH)

    def listed(self, query=""):
        """The ids of every page, following `next`."""
        ids, path = [], f"/v2/images?{query}"
        while path:
            answer = self.get(path)
            assert answer.status == 200, answer.text
            ids += [image["id"] for image in answer.json["images"]]
            path = answer.json.get("next")
        return ids

    def upload(self, image, data, headers=None, to="file"):
        return self.call("PUT", f"/v2/images/{image}/{to}", data, {**OCTETS, **(headers or {})})

    def uploaded(self, data, disk_format="raw", **fields):
        image = self.create(disk_format, **fields)
        answer = self.upload(image, data)
        assert answer.status == 204, answer.text
        return image

    def download(self, image, headers=None):
        return self.get(f"/v2/images/{image}/file", headers)

    def holds(self, image, data):
        shown = self.show(image)
        recorded = (shown["status"], shown["size"], shown["checksum"], shown["os_hash_value"])
        expected = ("active", len(data), hashlib.md5(data).hexdigest(), hashlib.sha512(data).hexdigest())
        return recorded == expected and self.download(image).body == data
