"""Twenty requests at once, to a server with two worker processes."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from sqlalchemy import make_url

from tests.support.servers import Server

pytestmark = pytest.mark.slow

RACERS, QUOTA = 20, 25
QUOTAS = {f"image_{kind}_quota": QUOTA for kind in ("property", "tag", "member")}


@pytest.fixture(scope="module")
def running(url, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), {"DEFAULT": QUOTAS}, workers=2, database=url) as server:
        yield server


@pytest.fixture
def client(running):
    return running.client


def race(request):
    start = threading.Barrier(RACERS, timeout=30)

    def run(number):
        start.wait()
        return request(number)

    with ThreadPoolExecutor(RACERS) as pool:
        return Counter(pool.map(run, range(RACERS)))


def add_property(client, image, name):
    return client.patch(image, {"op": "add", "path": f"/{name}", "value": "x"}).status


def add_tag(client, image, name):
    return client.call("PUT", f"/v2/images/{image}/tags/{name}").status


def add_member(client, image, name):
    return client.call("POST", f"/v2/images/{image}/members", {"member": name}).status


def additions(client, image):
    shown, members = client.show(image), client.get(f"/v2/images/{image}/members").json["members"]
    names = [*shown, *shown["tags"], *(member["member_id"] for member in members)]
    return [name for name in names if name.startswith("added")]


def test_the_workers_inherit_no_connection(running, url):
    master, database = psutil.Process(running.daemon.process.pid), make_url(url)

    assert [file for file in master.open_files() if file.path.startswith(database.database)] == []
    assert [each for each in master.net_connections() if each.raddr and each.raddr.port == database.port] == []


@pytest.mark.parametrize(("add", "success"), [(add_property, 200), (add_tag, 204), (add_member, 200)])
def test_every_addition_takes_effect_until_the_quota_is_full(client, add, success):
    image = client.create()

    assert race(lambda number: add(client, image, f"added{number}")) == {success: RACERS}
    assert len(additions(client, image)) == RACERS

    room = QUOTA - RACERS
    assert race(lambda number: add(client, image, f"added-late{number}")) == {success: room, 413: RACERS - room}
    assert len(additions(client, image)) == QUOTA


@pytest.mark.parametrize(
    ("add", "statuses"),
    [(add_property, {200: RACERS}), (add_tag, {204: RACERS}), (add_member, {200: 1, 409: RACERS - 1})],
)
def test_the_same_addition_is_stored_once(client, add, statuses):
    image = client.create()

    assert race(lambda number: add(client, image, "added")) == statuses
    assert additions(client, image) == ["added"]


def test_one_upload_wins(client):
    image = client.create()

    assert race(lambda number: client.upload(image, b"x" * 1024).status) == {204: 1, 409: RACERS - 1}
    assert client.holds(image, b"x" * 1024)


def test_writers_of_separate_images_get_no_error(client):
    def life_of_an_image(number):
        image = client.create(name="racer", tags=["a"], first="1")
        return add_property(client, image, "second"), client.call("DELETE", f"/v2/images/{image}").status

    for _ in range(2):
        assert race(life_of_an_image) == {(200, 204): RACERS}
    assert client.listed("name=racer") == []
