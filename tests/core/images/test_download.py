"""Data on its way out, and the stores that it comes from."""

import io
import shutil
from dataclasses import replace

import pytest

from glance_core import Glance, Location
from glance_core.errors import DataNotFound, Invalid, NotFound, RangeNotSatisfiable, StoreUnavailable
from glance_core.runtime.assembly import open_repository
from tests.support.config import data_files, open_glance, write_config
from tests.support.disks import noise

DATA = noise(1000)


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def glance(workdir):
    with open_glance(workdir, {"store2": {"weight": 20}, "store3": {"weight": 10}}) as service:
        yield service


@pytest.fixture
def in_three_stores(glance, images, stored, workdir):
    """An image whose copies tell which store they are in, and so one with no hash."""
    image = stored(images, b"store1")
    for store in ("store2", "store3"):
        (workdir / store / image).write_text(store)
    more = tuple(Location(f"file://{workdir / store / image}", {"store": store}) for store in ("store3", "store2"))
    repository = glance.context.shared(open_repository)
    repository.images.update(
        image, lambda old: replace(old, locations=old.locations + more, checksum=None, os_hash_value=None)
    )
    return image


def read(images, image, **options):
    with images.download(image, **options) as data:
        return data.read()


@pytest.mark.parametrize(
    ("offset", "length", "expected"),
    [
        pytest.param(0, 1, DATA[:1], id="first byte"),
        pytest.param(999, None, DATA[999:], id="last byte"),
        pytest.param(None, 10, DATA[:10], id="length alone"),
        pytest.param(990, 500, DATA[990:], id="past the end"),
        pytest.param(-10, None, DATA[-10:], id="tail"),
        pytest.param(-10, 4, DATA[-10:-6], id="part of the tail"),
        pytest.param(-5000, None, DATA, id="tail longer than the image"),
        pytest.param(5, 0, b"", id="nothing"),
    ],
)
def test_ranges(images, stored, offset, length, expected):
    with images.download(stored(images, DATA), offset=offset, length=length) as data:
        assert (data.length, data.read(5000), data.read()) == (len(expected), expected, b"")


def test_ranges_outside_the_image(images, stored):
    image = stored(images, DATA)

    with pytest.raises(RangeNotSatisfiable) as refusal:
        images.download(image, offset=1000)
    with pytest.raises(Invalid):
        images.download(image, length=-1)

    assert refusal.value.size == 1000


def test_a_download_is_an_ordinary_file(images, stored):
    with images.download(stored(images, b"one\ntwo\n\0")) as data:
        assert data.readinto(buffer := bytearray(4)) == 4
        assert (buffer, list(io.TextIOWrapper(data, "ascii"))) == (b"one\n", ["two\n", "\0"])
    with pytest.raises(ValueError, match="closed"):
        data.read()


def test_an_empty_image_has_data_and_a_queued_one_has_none(images, queued, stored):
    assert read(images, stored(images, b"")) == b""
    with pytest.raises(DataNotFound):
        images.download(queued(images))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        pytest.param(lambda path: path.unlink(), "is missing", id="missing"),
        pytest.param(lambda path: path.write_bytes(b""), "has 0 bytes", id="emptied"),
        pytest.param(lambda path: path.write_bytes(DATA[:-1]), "has 999 bytes", id="truncated"),
        pytest.param(lambda path: path.write_bytes(DATA + b"x"), "has 1001 bytes", id="grown"),
    ],
)
def test_a_damaged_file_is_not_served_but_can_be_deleted(images, stored, workdir, damage, cause):
    image = stored(images, DATA)
    damage(workdir / "store1" / image)

    with pytest.raises(StoreUnavailable, match=cause):
        images.download(image)
    images.delete(image)

    assert not (workdir / "store1" / image).exists()


def test_a_file_cut_during_the_download_is_an_error(images, stored, workdir):
    image = stored(images, DATA)

    with images.download(image) as data:
        (workdir / "store1" / image).write_bytes(DATA[:400])
        with pytest.raises(StoreUnavailable, match="400 of 1000"):
            data.read()


def test_downloads_go_by_weight_and_fail_over(images, in_three_stores, workdir):
    image = in_three_stores

    assert [each.store for each in images.get(image).locations] == ["store2", "store3", "store1"]
    assert read(images, image) == b"store2"
    (workdir / "store2" / image).unlink()
    assert read(images, image) == b"store3"
    (workdir / "store3" / image).write_bytes(b"cut")
    assert read(images, image) == b"store1"
    (workdir / "store1" / image).unlink()
    with pytest.raises(StoreUnavailable, match="store3"):
        images.download(image)


def test_a_preferred_store_comes_first(images, in_three_stores):
    assert read(images, in_three_stores, prefer=["store1"]) == b"store1"
    with pytest.raises(Invalid, match="nowhere"):
        images.download(in_three_stores, prefer=["nowhere"])


def test_deletion_removes_every_copy(images, in_three_stores, workdir):
    images.delete(in_three_stores)

    assert in_three_stores not in {path.name for path in data_files(workdir)}


def test_a_refused_deletion_leaves_no_location_without_data(images, in_three_stores, workdir):
    stubborn = workdir / "store2" / in_three_stores
    stubborn.unlink()
    stubborn.mkdir()

    with pytest.raises(StoreUnavailable):
        images.delete(in_three_stores)

    assert all((workdir / each.store / in_three_stores).exists() for each in images.get(in_three_stores).locations)


def test_data_of_the_single_store_style_is_found_once_the_store_has_an_id(make_glance, stored, tmp_path):
    single = make_glance(stores=()).as_admin()
    image = stored(single.images, DATA)
    assert single.images.get(image).locations == (Location(f"file://{tmp_path}/images/{image}"),)
    with pytest.raises(NotFound):
        single.info.stores()

    etc = write_config(tmp_path, {"store2": {"filesystem_store_datadir": tmp_path / "images"}})
    with Glance.from_config(etc) as glance:
        assert glance.as_admin().images.get(image).locations[0].store == "store2"
        assert read(glance.as_admin().images, image) == DATA


def test_an_image_in_a_store_that_this_node_lacks_is_kept(make_glance, stored, tmp_path):
    image = stored(make_glance().as_admin().images, DATA)

    with Glance.from_config(write_config(tmp_path, stores=("store2",))) as glance:
        images = glance.as_admin().images
        for action in (images.download, images.delete):
            with pytest.raises(StoreUnavailable, match="store1"):
                action(image)
        assert images.get(image).status == "active"


def test_backend_defaults_apply_where_a_store_is_silent(make_glance):
    shared = {"filesystem_thin_provisioning": True, "weight": 5}
    own = {"filesystem_thin_provisioning": False, "weight": 0}

    stores = make_glance({"backend_defaults": shared, "store2": own}).as_admin().info.stores(details=True)

    assert [(each.id, each.is_default, each.weight, each.details["thin_provisioning"]) for each in stores] == [
        ("store1", True, 5, True),
        ("store2", False, 0, False),
        ("store3", False, 5, True),
    ]


def test_a_store_id_may_have_capitals_and_dashes(make_glance, stored, tmp_path):
    image = stored(make_glance(stores=("Fast-SSD",)).as_admin().images, DATA)

    assert (tmp_path / "Fast-SSD" / image).read_bytes() == DATA


def test_delayed_delete_keeps_the_data(make_glance, stored, tmp_path):
    glance = make_glance({"DEFAULT": {"delayed_delete": True}})
    images = glance.as_admin().images
    image = stored(images, DATA)

    images.delete(image)

    with pytest.raises(NotFound):
        images.download(image)
    assert not list(images.list())
    assert glance.context.shared(open_repository).images.get(image, or_deleted=True).status == "pending_delete"
    assert (tmp_path / "store1" / image).read_bytes() == DATA


def test_a_moved_store_folder_still_serves(make_glance, stored, tmp_path):
    image = stored(make_glance().as_admin().images, DATA)
    shutil.move(tmp_path / "store1", tmp_path / "moved")

    etc = write_config(tmp_path, {"store1": {"filesystem_store_datadir": tmp_path / "moved"}})
    with Glance.from_config(etc) as glance:
        assert read(glance.as_admin().images, image) == DATA
