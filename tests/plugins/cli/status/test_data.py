"""The check of stored data warns where a site is affected, and only there."""

import gzip
import json
import re
import shutil
import socket
import uuid
from unittest import mock

import pytest

from glance_core import Location
from glance_plugins.cli.status import main as status
from tests.support.catalog import edit, queued, stored
from tests.support.config import write_config
from tests.support.disks import noise
from tests.support.s3 import store_options

ID = str(uuid.UUID(int=1))


@pytest.fixture
def image(glance):
    edit(glance, image := stored(glance), owner="p1")
    return image


@pytest.fixture
def check(tmp_path, capsys):
    def run(config=None, *, is_note=False, **options):
        capsys.readouterr()
        status.main(["--config-dir", str(write_config(tmp_path, config, **options)), "upgrade", "check", "--json"])
        (row,) = (each for each in json.loads(capsys.readouterr().out)["checks"] if each["check"] == "Stored data")
        assert row["result"] == (bool(row["details"]) and not is_note), row
        return row["details"] or ""

    return run


@pytest.mark.parametrize(
    ("kind", "options", "url", "words"),
    [
        ("http", {}, "https://me:s3cret@192.0.2.1/disk", "will verify the certificates"),
        ("http", {}, "http://192.0.2.1/disk", None),
        ("http", {"https_insecure": True}, "https://192.0.2.1/disk", None),
        ("http", {"https_insecure": False}, "https://192.0.2.1/disk", None),
        ("http", {"https_ca_certificates_file": "ca.pem"}, "https://192.0.2.1/disk", None),
        ("s3", store_options(1, "own"), f"s3://me:s3cret@127.0.0.1:1/other/{ID}", "outside store far"),
        ("s3", store_options(1, "own"), f"s3://old.example.org/own/{ID}", None),
        ("rbd", {}, f"rbd://fsid/volumes/{ID}/snap", "outside store far"),
        ("rbd", {}, f"rbd://fsid/images/{ID}/snap", None),
        ("swift", {}, f"swift+config://ref1/backups/{ID}", "outside store far"),
        ("swift", {}, f"swift+config://ref1/glance_00/{ID}", None),
    ],
)
def test_a_location_is_named_if_its_store_is_stricter_now(glance, image, check, kind, options, url, words):
    edit(glance, image, locations=(Location(url, {"store": "far"}),))

    allowed = {"import_filtering_opts": {"allowed_networks": "[192.0.2.0/24]"}}

    details = check({"DEFAULT": {"enabled_backends": f"store1:file,far:{kind}"}, "far": options} | allowed)

    assert (words in details and image in details) if words else not details
    assert "s3cret" not in details


def test_a_file_is_named_once_it_lies_outside_its_store(image, check, tmp_path):
    (tmp_path / "new").mkdir()
    moved = {"store1": {"filesystem_store_datadir": tmp_path / "new"}}

    assert not check()
    assert check(moved) == f"Data lies outside store store1, and a delete will leave it: image {image}."
    shutil.move(tmp_path / "store1" / image, tmp_path / "new")
    assert not check(moved)


def test_a_missing_folder_is_named_if_it_should_hold_data(image, check, tmp_path):
    shutil.rmtree(tmp_path / "store2")
    assert not check()

    shutil.rmtree(tmp_path / "store1")
    assert "A folder of store store1 is missing" in check()


@pytest.mark.parametrize(
    ("folder", "file", "perm", "is_named"),
    [(0o755, 0o644, None, True), (0o750, 0o644, None, False), (0o755, 0o640, None, False), (0o755, 0o644, 644, False)],
)
def test_a_folder_is_named_if_others_read_it_by_default(image, check, tmp_path, folder, file, perm, is_named):
    (tmp_path / "store1").chmod(folder)
    (tmp_path / "store1" / image).chmod(file)

    config = {"store1": {"filesystem_store_file_perm": perm}, "DEFAULT": {"show_image_direct_url": True}}

    assert ("[store1] filesystem_store_file_perm" in check(config, is_note=True)) is is_named


def test_an_open_folder_is_a_warning_only_where_other_services_mount_it(image, check, tmp_path):
    (tmp_path / "store1").chmod(0o755)
    (tmp_path / "store1" / image).chmod(0o644)
    (mounts := tmp_path / "mounts.json").write_text(json.dumps({"id": "nfs", "mountpoint": str(tmp_path)}))

    assert not check()
    assert "filesystem_store_file_perm" in check({"store1": {"filesystem_store_metadata_file": mounts}})


@pytest.mark.parametrize(
    ("url", "filtering", "options"),
    [
        ("http://me:s3cret@127.0.0.1/disk?s3cret", {}, ["allowed_networks"]),
        ("http://localhost/disk", {}, ["allowed_networks"]),
        ("http://[fd00::1]:8080/disk", {}, ["allowed_ports", "allowed_networks"]),
        ("http://10.0.0.1/disk", {"allowed_hosts": "[10.0.0.2]"}, ["allowed_hosts"]),
        ("http://10.0.0.1/disk", {"allowed_networks": "[10.0.0.0/8]"}, []),
        ("http://localhost:8080/disk", {"allowed_hosts": "[localhost]", "allowed_ports": "[8080]"}, []),
        ("http://[broken/disk", {}, []),
    ],
)
def test_a_mirror_that_the_filter_refuses_is_named_once_with_its_options(glance, check, url, filtering, options):
    images = [stored(glance) for _ in range(2)]
    for image in images:
        edit(glance, image, owner="p1", locations=(Location(f"{url}{image}", {"store": "web"}),))

    details = check({"DEFAULT": {"enabled_backends": "store1:file,web:http"}, "import_filtering_opts": filtering})

    assert re.findall(r"\] (allowed_\w+)", details) == options
    assert [details.count(each) for each in (*images, "Data at ")] == [bool(options)] * 3
    assert "s3cret" not in details


@pytest.mark.parametrize("has_proxy", [False, True])
def test_a_name_that_does_not_resolve_matters_only_behind_a_proxy(glance, image, check, monkeypatch, has_proxy):
    monkeypatch.setattr(socket, "getaddrinfo", mock.Mock(side_effect=socket.gaierror))
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)
    edit(glance, image, locations=(Location("http://mirror.invalid/disk", {"store": "web"}),))
    proxy = {"http_proxy_information": "http:127.0.0.1:1" if has_proxy else None}

    details = check({"DEFAULT": {"enabled_backends": "store1:file,web:http"}, "web": proxy})

    assert ("mirror.invalid' cannot be resolved" in details) if has_proxy else not details


@pytest.mark.parametrize(("visibility", "is_named"), [("private", True), ("shared", True), ("public", False)])
def test_an_image_with_no_owner_is_named_unless_it_is_meant_for_all(glance, image, check, visibility, is_named):
    glance.as_admin().images.update(image, visibility=visibility)
    edit(glance, image, owner=None)

    assert (f"admins and members: image {image}" in check()) is is_named


def test_a_long_property_value_is_named(make_glance, new_database, check):
    glance = make_glance(database=(url := new_database()))
    edit(glance, fitting := stored(glance), owner="p1", properties={"notes": "x" * 65535})
    assert not check(database=url)

    if not url.startswith("mysql"):  # its column takes no more
        edit(glance, image := stored(glance), owner="p1", properties={"notes": "é" * 32768})
        details = check(database=url)
        assert (f"not written again: image {image}" in details, fitting in details) == (True, False)


def test_a_half_described_signature_is_named(glance, check):
    images, details = glance.as_admin().images, ("hash_method", "key_type", "certificate_uuid")
    images.create(properties={"img_signature": "c2ln", **{f"img_signature_{name}": "x" for name in details}})
    assert not check()

    assert images.create(properties={"img_signature": "c2ln", "img_signature_key_type": "x"}).id in check()


def test_unchecked_hashes_are_named(glance, check):
    assert "store check --verify" in check({"DEFAULT": {"do_secure_hash": False}}, is_note=True)


@pytest.mark.parametrize(
    ("data", "formats", "is_named"),
    [
        pytest.param(b"QFI\xfb" + bytes(999), {}, True, id="qcow2"),
        pytest.param(gzip.compress(noise(999)), {}, True, id="gzip"),
        pytest.param(b"<html>Sign in</html>", {}, True, id="web page"),
        pytest.param(b"QFI\xfb" + bytes(999), {"disk_format": "qcow2"}, False, id="declared rightly"),
        pytest.param(gzip.compress(noise(999)), {"container_format": "compressed"}, False, id="declared compressed"),
        pytest.param(gzip.compress(b"070701" + noise(999)), {}, False, id="ramdisk"),
        pytest.param((bytes(510) + b"\x55\xaa").ljust(0x8001, b"\0") + b"CD001", {}, False, id="hybrid ISO"),
        pytest.param(b"a disk", {}, False, id="placeholder"),
    ],
)
def test_strict_is_named_where_stored_data_shows_that_it_will_refuse(
    glance, image, check, tmp_path, data, formats, is_named
):
    (tmp_path / "store1" / image).write_bytes(data)
    edit(glance, image, **formats)

    assert (image in check() and "strict = false" in check()) if is_named else not check()
    assert not check({"image_format": {"strict": True}})


def test_decompression_is_named_where_an_import_was_stored_packed(glance, check, tmp_path):
    admin = glance.as_admin()
    edit(glance, image := queued(glance), owner="p1")
    admin.imports.stage(image, noise(999))
    admin.tasks.wait(admin.imports.start(image, "glance-direct").id, 60)
    assert not check()

    (tmp_path / "store1" / image).write_bytes(gzip.compress(noise(999)))

    assert f"stored packed: image {image}" in check()
    assert not check({"image_import_opts": {"image_import_plugins": "[]"}, "image_format": {"strict": False}})
