"""The library on a local folder."""

import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from glance_core import Caller, Glance
from glance_core.errors import ConfigError, DataNotFound, LimitExceeded
from tests.support.disks import DISK_SIZE, disk

EXAMPLE = """
from glance_core import Caller, Glance

with Glance.open("./catalog") as glance:          # SQLite and a file store; or Glance.from_config(...)
    images = glance.acting_as(Caller(project_id="p1", roles={"member", "reader"})).images
    image = images.create(name="debian-13", disk_format="qcow2", container_format="bare", tags=["lts"])
    with open("debian.qcow2", "rb") as file:
        image = images.upload(image.id, file)
    print(image.status, image.size, image.virtual_size, image.os_hash_value)
    for image in images.list(tags=["lts"]):       # every page; images.page(...) gives one
        with images.download(image.id) as data:
            data.read(512)
"""


def read(folder, image):
    with Glance.open(folder) as glance, glance.as_admin().images.download(image) as data:
        return data.read()


@pytest.fixture
def original(tmp_path, stored):
    """The id of the one image in the folder `original`."""
    with Glance.open(tmp_path / "original") as glance:
        return stored(glance.as_admin().images, b"data")


@pytest.mark.programs
def test_the_example_runs_and_prints_nothing_else(tmp_path):
    (tmp_path / "debian.qcow2").write_bytes(data := disk())

    done = subprocess.run([sys.executable, "-c", EXAMPLE], cwd=tmp_path, capture_output=True, text=True)

    assert (done.stdout, done.stderr) == (f"active {len(data)} {DISK_SIZE} {hashlib.sha512(data).hexdigest()}\n", "")
    assert sorted(os.listdir(tmp_path)) == ["catalog", "debian.qcow2"]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("my images, é ☃ \U0001f600", id="spaces and Unicode"),
        pytest.param("a?b#c%20d@e:f", id="characters of URLs"),
        pytest.param("$HOME ${x} [a]*'\"\\", id="characters of configs and globs"),
        pytest.param(" line\nbreak ", id="white space"),
        pytest.param(
            os.fsdecode(b"caf\xe9"),
            id="not UTF-8",
        ),
    ],
)
def test_a_folder_may_have_any_name(tmp_path, stored, name):
    try:
        glance = Glance.open(tmp_path / name)
    except ConfigError:
        assert "\udce9" in name  # no database can record such a path, so a clear refusal will do
        return
    with glance:
        image = stored(glance.as_admin().images, b"data")

    assert read(tmp_path / name, image) == b"data"
    assert os.listdir(tmp_path) == [name]
    assert (tmp_path / name / "glance.sqlite").is_file()


def test_a_folder_can_be_moved(tmp_path, original):
    (tmp_path / "original").rename(tmp_path / "moved")

    assert read(tmp_path / "moved", original) == b"data"


@pytest.mark.parametrize(
    "left_out",
    [
        pytest.param("nothing", id="whole copy"),
        pytest.param(
            "images",
            id="copy without the data",
        ),
    ],
)
def test_deleting_in_a_copy_spares_the_original(tmp_path, original, left_out):
    shutil.copytree(tmp_path / "original", tmp_path / "copy", ignore=shutil.ignore_patterns(left_out))

    with Glance.open(tmp_path / "copy") as glance, suppress(DataNotFound):
        glance.as_admin().images.delete(original)

    assert not os.listdir(tmp_path / "copy" / "images")
    assert read(tmp_path / "original", original) == b"data"


def test_a_file_is_not_a_folder(tmp_path):
    (tmp_path / "disk.qcow2").touch()

    with pytest.raises(ConfigError, match=r"disk\.qcow2: cannot be used as a folder"):
        Glance.open(tmp_path / "disk.qcow2")


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        pytest.param("OS_DATABASE__CONNECTION", "sqlite:///elsewhere", id="database"),
        pytest.param("OS_LOCAL__FILESYSTEM_STORE_DATADIR", "elsewhere", id="data folder"),
        pytest.param(
            "OS_BACKEND_DEFAULTS__FILESYSTEM_STORE_DATADIRS",
            "elsewhere",
            id="data folders",
        ),
    ],
)
def test_no_variable_leads_local_mode_out_of_its_folder(tmp_path, monkeypatch, variable, value):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(variable, value)

    Glance.open(tmp_path / "catalog").close()

    assert os.listdir(tmp_path) == ["catalog"]


def test_two_services_in_one_process_keep_apart(tmp_path, stored):
    (tmp_path / "strict").mkdir()
    (tmp_path / "strict" / "own.conf").write_text("[DEFAULT]\nimage_size_cap = 3\n")
    (tmp_path / "strict" / "policy.yaml").write_text('"delete_image": "!"\n')
    caller = Caller(project_id="p1", roles={"member", "reader"})

    with Glance.open(tmp_path / "plain") as plain:
        with Glance.open(tmp_path / "strict") as strict:
            with pytest.raises(LimitExceeded):
                stored(strict.acting_as(caller).images, b"data")
            verdicts = [
                each.acting_as(caller).decide("delete_image", [{"project_id": "p1"}]) for each in (plain, strict)
            ]
        image = stored(plain.acting_as(caller).images, b"data")

        assert verdicts == [[True], [False]]
        assert [each.id for each in plain.as_admin().images.list()] == [image]


def test_several_threads_can_open_a_new_folder_at_once(tmp_path):
    def add(number):
        with Glance.open(tmp_path / "catalog") as glance:
            return glance.as_admin().images.create().id

    with ThreadPoolExecutor(4) as pool:
        added = set(pool.map(add, range(4)))

    with Glance.open(tmp_path / "catalog") as glance:
        assert {image.id for image in glance.as_admin().images.list()} == added
