"""Glance and this service side by side on one config, database and Ceph pool, as during a switch."""

import contextlib
import signal
import time

import pytest

from glance_plugins.cli import manage
from tests.support.bridge import MIB, named, noise, single
from tests.support.client import ADMIN, identity, until
from tests.support.reference import Reference
from tests.support.servers import Server

pytestmark = pytest.mark.servers

DATA = noise(5 * MIB + 3)
NOVA = identity("p1", "member,reader,service")


@pytest.fixture(scope="module", params=[named, single])
def style(request):
    return request.param


@pytest.fixture(scope="module")
def servers(ceph, pool, style, tmp_path_factory):
    folder = tmp_path_factory.mktemp("switch")
    config = style("rbd", ceph.store_options(pool), show_multiple_locations=True, show_image_direct_url=True)
    database = f"sqlite:///{folder}/glance.sqlite"
    with (
        Reference(folder / "theirs", config, database=database) as theirs,
        Server(folder / "ours", config, database=database) as ours,
    ):
        yield theirs, ours


@pytest.fixture
def theirs(servers):
    return servers[0].client


@pytest.fixture
def ours(servers):
    return servers[1].client


@pytest.mark.parametrize("chunked", [False, True])
def test_each_serves_and_deletes_what_the_other_wrote(ceph, pool, theirs, ours, chunked):
    for writer, reader in ((theirs, ours), (ours, theirs)):
        image = writer.uploaded(iter([DATA]) if chunked else DATA)

        assert reader.holds(image, DATA)
        assert ours.download(image, {"Range": f"bytes={MIB - 1}-{3 * MIB}"}).body == DATA[MIB - 1 : 3 * MIB + 1]
        assert reader.call("DELETE", f"/v2/images/{image}").status == 204
        assert not [name for name in ceph.rbd("ls", pool) if image in name]


def test_both_leave_the_same_in_the_catalog_and_in_ceph(ceph, pool, theirs, ours):
    def trace(client):
        image = client.uploaded(DATA)
        shown, info = client.show(image), ceph.rbd("info", f"{pool}/{image}@snap")
        assert (shown["direct_url"], info["protected"]) == (f"rbd://{ceph.fsid}/{pool}/{image}/snap", "true")
        layout = [info[key] for key in ("size", "order", "format", "features")]
        return repr([shown["locations"], shown.get("stores"), layout]).replace(image, "ID")

    assert trace(ours) == trace(theirs)


def test_the_stores_details_are_the_same(ceph, style, theirs, ours):
    answers = [client.get("/v2/info/stores/detail", ADMIN) for client in (theirs, ours)]

    if style is single:
        assert [each.status for each in answers] == [404, 404]
    else:
        assert answers[0].json == answers[1].json
        assert answers[1].json["stores"][0]["properties"]["fsid"] == ceph.fsid


def test_a_clone_makes_delete_answer_409(ceph, pool, theirs, ours):
    image = ours.uploaded(DATA)
    ceph.run("rbd", "clone", "--rbd-default-clone-format=1", f"{pool}/{image}@snap", clone := f"{pool}/{image}_disk")

    assert ceph.run("rbd", "export", clone, "-") == DATA
    assert [client.call("DELETE", f"/v2/images/{image}").status for client in (theirs, ours)] == [409, 409]
    assert ours.holds(image, DATA)
    assert ceph.rbd("info", f"{pool}/{image}@snap")["protected"] == "true"
    ceph.run("rbd", "rm", clone)
    assert ours.call("DELETE", f"/v2/images/{image}").status == 204


def test_a_clone_of_format_2_outlives_the_image_as_with_glance(ceph, pool, theirs, ours):
    for client in (theirs, ours):
        image = client.uploaded(DATA)
        ceph.run("rbd", "clone", "--rbd-default-clone-format=2", f"{pool}/{image}@snap", f"{pool}/{image}_disk")

        assert client.call("DELETE", f"/v2/images/{image}").status == 204
        assert ceph.run("rbd", "export", f"{pool}/{image}_disk", "-") == DATA


def test_a_snapshot_made_in_ceph_is_added_by_its_location_as_nova_does(ceph, pool, theirs, ours, tmp_path):
    image = ours.create()
    (tmp_path / "disk").write_bytes(DATA)
    ceph.run("rbd", "import", tmp_path / "disk", f"{pool}/{image}")
    for action in ("create", "protect"):
        ceph.run("rbd", "snap", action, f"{pool}/{image}@snap")
    url = f"rbd://{ceph.fsid}/{pool}/{image}/snap"

    assert ours.call("POST", f"/v2/images/{image}/locations", {"url": url}, NOVA).status == 202
    until(lambda: ours.show(image)["os_hash_value"], 60)
    assert theirs.holds(image, DATA)
    assert [each["url"] for each in ours.get(f"/v2/images/{image}/locations", NOVA).json] == [url]


def test_rejected_data_leaves_nothing(ceph, pool, ours):
    image = ours.create("qcow2")

    assert ours.upload(image, DATA).status == 415
    assert not [name for name in ceph.rbd("ls", pool) if image in name]


def test_an_upload_that_a_crash_ends_is_undone(ceph, pool, tmp_path):
    config = named("rbd", ceph.store_options(pool)) | {"recovery": {"lease_seconds": 10}}
    with Server(tmp_path, config) as server:
        kept, image = server.client.uploaded(DATA), server.client.create()
        with contextlib.closing(server.half_upload(image, noise(30 * MIB))):
            until(lambda: [name for name in ceph.rbd("ls", pool) if image in name], 60)
            server.stop(signal.SIGKILL)
        server.start()

        until(lambda: server.client.show(image)["status"] == "queued", 120)
        assert not [name for name in ceph.rbd("ls", pool) if image in name]
        assert server.client.upload(image, DATA).status == 204
        assert all(server.client.holds(each, DATA) for each in (kept, image))


def test_an_upload_that_glance_stranded_is_reset(ceph, pool, tmp_path):
    config = named("rbd", ceph.store_options(pool))
    with Reference(tmp_path, config) as theirs:
        image = theirs.client.create()
        with contextlib.closing(theirs.half_upload(image, noise(30 * MIB))):
            until(lambda: image in ceph.rbd("ls", pool), 60)
            theirs.stop(signal.SIGKILL)

    with Server(tmp_path, config) as server:
        reset = ["--config-dir", str(server.etc), "image", "reset", "--idle", "0", image]
        until(lambda: manage.main(reset) == 0 or time.sleep(5), 90)  # Ceph takes the data to be open for a while

        assert image not in ceph.rbd("ls", pool)
        assert server.client.upload(image, DATA).status == 204


def test_memory_does_not_grow_with_the_image(ceph, pool, tmp_path):
    def peak_after(mebibytes):
        image = server.client.uploaded(DATA[:MIB] for _ in range(mebibytes))
        assert len(server.client.download(image).body) == mebibytes * MIB
        with open(f"/proc/{server.pids()[1]}/status") as status:
            return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))

    with Server(tmp_path, named("rbd", ceph.store_options(pool, rbd_store_chunk_size=8))) as server:
        small, large = peak_after(64), peak_after(640)

    print(f"peak memory: {small >> 20} MiB after 64 MiB, {large >> 20} MiB after 640 MiB")
    assert large - small < 200 * MIB
