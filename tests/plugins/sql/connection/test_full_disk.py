"""Deleting from a real full disk, a tmpfs, that holds both SQLite and the store."""

import os
import subprocess
from contextlib import suppress

import pytest

from glance_core.errors import Unavailable
from glance_plugins.sql.connection import reserve
from tests.support.catalog import queued, stored
from tests.support.config import open_glance
from tests.support.disks import MIB, noise, run

pytestmark = pytest.mark.programs


@pytest.fixture
def small_disk(tmp_path):
    try:
        run("mount", "-t", "tmpfs", "-o", "size=16m", "none", tmp_path)
    except AssertionError:
        if os.environ.get("CI"):
            raise
        pytest.skip("mounting a tmpfs needs root")
    yield tmp_path
    subprocess.run(["umount", "-l", tmp_path], check=True)


def fill(glance, folder, image_id):
    with (folder / "filler").open("ab", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(4096))
    with pytest.raises(Unavailable, match="disk is full"):  # noqa: PT012 - until the log can grow no more
        for number in range(5000):
            glance.as_admin().images.update(image_id, min_ram=number)


@pytest.mark.parametrize("way", ["delete", "delayed delete", "remove a copy"])
def test_room_can_be_made_again_and_again(small_disk, way):
    with open_glance(small_disk, {"DEFAULT": {"delayed_delete": way == "delayed delete"}}) as glance:
        admin, idle = glance.as_admin(), [queued(glance) for _ in range(11)]
        for image_id in [stored(glance, "store1", "store2", data=noise(MIB)) for _ in range(3)]:
            fill(glance, small_disk, idle[0])
            admin.locations.remove(image_id, "store2") if way == "remove a copy" else admin.images.delete(image_id)
            admin.scrubber.run()
            assert not (small_disk / "store2" / image_id).exists()

        fill(glance, small_disk, idle[0])
        for image_id in idle[1:]:  # these free nothing
            admin.images.delete(image_id)
        (small_disk / "filler").unlink()
        queued(glance)
        assert (small_disk / "glance.sqlite-reserve").stat().st_size == reserve.SIZE
