"""Workloads that read and write the catalog."""

import contextlib
import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks.catalog import PROPERTIES
from tests.benchmarks.sides import Sample
from tests.benchmarks.wire import JSON, Connection, expect, expect_fields
from tests.support.client import PATCH


def show(side):
    def step():
        image = random.choice(side.catalog.listed)
        seconds, reply = side.clocked("GET", f"/v2/images/{image['id']}", side.setting.reader)
        expect_fields(reply.json(), image)
        return seconds

    return side.repeat(step)


def show_parallel(side):
    """Time shows by eight clients at once. The figure is the inverse of the request rate."""
    answers = []

    def run(deadline):
        with contextlib.closing(Connection(side.server.port)) as connection:
            while time.monotonic() < deadline:
                image = random.choice(side.catalog.listed)
                answers.append((image, connection.call("GET", f"/v2/images/{image['id']}", side.setting.reader)))

    with ThreadPoolExecutor(8) as pool:
        seconds, cpu = side.timed(lambda: list(pool.map(run, [time.monotonic() + 1.5] * 8)))
    for image, reply in answers:
        expect_fields(reply.json(), image)
    return Sample(seconds / len(answers), cpu / len(answers))


def list_page(side, *, limit=25, query="", keep=bool, depth=0, caller=None, listed=None):
    """Time one page of a listing.

    `keep` is what `query` means, and `depth` how far into the list the marker lies. `caller` sees `listed`.
    """
    images = list(filter(keep, listed or side.catalog.listed))
    if start := int(depth * len(images)):
        query += f"&marker={images[start - 1]['id']}"
    page = images[start : start + limit]
    # A change before each round, so that a stale cache is a wrong answer.
    page[0] = page[0] | {"min_ram": random.randrange(1 << 30)}
    change = [{"op": "replace", "path": "/min_ram", "value": page[0]["min_ram"]}]
    side.call("PATCH", f"/v2/images/{page[0]['id']}", side.setting.admin | PATCH, change).json()
    checked = set()

    def step():
        seconds, reply = side.clocked("GET", f"/v2/images?limit={limit}{query}", caller or side.setting.reader)
        if (reply.status, reply.body) not in checked:
            answer = reply.json()
            expect("page", [image["id"] for image in answer["images"]], [image["id"] for image in page])
            expect("next link", f"marker={page[-1]['id']}" in answer.get("next", ""), len(page) == limit)
            for got, wanted in zip(answer["images"], page, strict=True):
                expect_fields(got, wanted)
            checked.add((reply.status, reply.body))
        return seconds

    return side.repeat(step)


def list_by_property(side):
    return list_page(side, query="&prop_01=a", keep=lambda image: image["prop_01"] == "a")


def list_by_tag(side):
    return list_page(side, query="&tag=b", keep=lambda image: "b" in image["tags"])


def write(method, side):
    """Create an image with 15 properties and 2 tags, or change a name and a property. Each is read back."""
    fields = dict.fromkeys(PROPERTIES, "value") | {"visibility": "private", "tags": ["a", "b"]}
    path = "/v2/images" if method == "POST" else side.new_image(**fields)
    written = {}

    def step():
        change = {"name": uuid.uuid4().hex, "prop_01": uuid.uuid4().hex}
        if method == "POST":
            seconds, reply = side.clocked(method, path, side.setting.writer | JSON, fields | change)
        else:
            body = [{"op": "replace", "path": f"/{name}", "value": value} for name, value in change.items()]
            seconds, reply = side.clocked(method, path, side.setting.writer | PATCH, body)
        answer = reply.json(201 if method == "POST" else 200)
        written[answer["id"]] = fields | change | {"status": "queued"}
        expect_fields(answer, written[answer["id"]])
        return seconds

    sample = side.repeat(step, count=10 if side.setting.quick else 30)
    for image_id, wanted in written.items():
        expect_fields(side.shown(f"/v2/images/{image_id}"), wanted)
    return sample
