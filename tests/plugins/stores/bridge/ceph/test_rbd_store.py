"""The bridge over the rbd driver, on a real Ceph."""

import contextlib
import shutil
import uuid

import psutil
import pytest

from glance_core.errors import AlreadyStored, ConfigError, StoreUnavailable
from glance_core.ports import Read
from glance_core.testing import StoreContract
from tests.support.bridge import CALLER, MIB, LongAttempts, attempt, bridged, drained, noise, single
from tests.support.processes import free_port

pytestmark = pytest.mark.servers


@pytest.fixture
def store(ceph, pool, tmp_path):
    return bridged(tmp_path, "rbd", ceph.store_options(pool, rbd_store_ceph_conf=shutil.copy(ceph.conf, tmp_path)))


@pytest.fixture
def contents(ceph, pool):
    """Every RADOS object but those that the pool keeps for itself."""
    return lambda: {name for name in ceph.run("rados", "-p", pool, "ls").decode().split() if "." in name}


class TestRbd(StoreContract, LongAttempts):
    @pytest.fixture
    def contents(self, contents):
        return contents

    @pytest.fixture
    def in_use(self, ceph, pool):
        @contextlib.contextmanager
        def cloned(url):
            ceph.run("rbd", "clone", f"{pool}/{url.split('/')[-2]}@snap", f"{pool}/clone")
            yield
            ceph.run("rbd", "rm", f"{pool}/clone")

        return cloned

    @pytest.fixture
    def outage(self, ceph, tmp_path):
        """An outage made by rewriting ceph.conf, which every operation reads anew."""

        @contextlib.contextmanager
        def no_monitor():
            dead_end = ceph.write_conf("down.conf", fsid=ceph.fsid, port=free_port()).read_text()
            (tmp_path / "ceph.conf").write_text(dead_end + "[client]\nclient_mount_timeout = 1\n")
            yield
            shutil.copy(ceph.conf, tmp_path)

        return no_monitor


def test_the_cluster_listens_on_loopback_only(ceph):
    connections = [each for daemon in ceph.daemons for each in psutil.Process(daemon.process.pid).net_connections()]

    assert {each.laddr.ip for each in connections} == {"127.0.0.1"}


@pytest.mark.parametrize("says_fsid", [True, False])
def test_a_location_belongs_to_its_cluster_and_pool(ceph, pool, tmp_path, says_fsid):
    conf = ceph.conf if says_fsid else ceph.write_conf("minimal.conf")
    store = bridged(tmp_path, "rbd", ceph.store_options(pool, rbd_store_ceph_conf=conf))

    assert store.owns(f"rbd://{ceph.fsid}/{pool}/image/snap")
    assert not store.owns(f"rbd://{uuid.uuid4()}/{pool}/image/snap")
    assert not store.owns(f"rbd://{ceph.fsid}/{pool}2/image/snap")
    assert not store.owns(f"rbd://{ceph.fsid}/{pool}/image")
    assert store.describe()["fsid"] == ceph.fsid


def test_the_oldest_form_of_url_is_read(ceph, pool, tmp_path):
    store = bridged(tmp_path, "rbd", ceph.store_options(pool), single)
    (tmp_path / "data").write_bytes(data := noise(MIB + 5))
    ceph.run("rbd", "import", tmp_path / "data", f"{pool}/old")

    assert store.owns("rbd://old")
    assert drained(store.open("rbd://old", Read(caller=CALLER))) == data


def test_an_image_of_that_name_with_no_snapshot_is_never_replaced(ceph, pool, store, contents):
    request = attempt()
    ceph.run("rbd", "create", "--size=1", f"{pool}/{request.image_id}")
    before, writer = contents(), store.create(request)
    writer.write(noise(2 * MIB))

    with pytest.raises(AlreadyStored):
        writer.commit()
    writer.abort()
    assert not store.abandon(request)
    assert contents() == before


def test_a_missing_pool_is_not_taken_for_missing_data(ceph, tmp_path):
    store = bridged(tmp_path, "rbd", ceph.store_options("absent"))

    for action in (store.open, store.stat, store.delete):
        with pytest.raises(StoreUnavailable, match="ObjectNotFound"):
            action(f"rbd://{ceph.fsid}/absent/image/snap", Read(caller=CALLER))


def test_a_delete_stays_inside_the_pool(ceph, pool, store):
    for each in (pool, other := ceph.new_pool()):
        ceph.run("rbd", "create", "--size=1", f"{each}/volume")

    store.delete(f"rbd://{ceph.fsid}/{other}/volume/snap", attempt())
    store.delete(f"rbd://{uuid.uuid4()}/{pool}/volume/snap", attempt())

    assert all("volume" in ceph.rbd("ls", each) for each in (pool, other))


def test_a_cluster_that_is_down_does_not_stop_start_up(ceph, pool, tmp_path):
    conf = ceph.write_conf("down.conf", port=free_port())
    store = bridged(tmp_path, "rbd", ceph.store_options(pool, rbd_store_ceph_conf=conf, rados_connect_timeout=1))

    assert store.describe()["fsid"] is None
    with pytest.raises(StoreUnavailable, match="cannot write the data: its driver reports TimedOut"):
        store.create(attempt())


def test_a_missing_ceph_conf_stops_start_up(ceph, pool, tmp_path):
    with pytest.raises(ConfigError, match=r"\[main\] rbd_store_ceph_conf: .*absent.conf cannot be read"):
        bridged(tmp_path, "rbd", ceph.store_options(pool, rbd_store_ceph_conf=tmp_path / "absent.conf"))
