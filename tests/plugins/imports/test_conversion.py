import gzip
import os
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from glance_core import Caller
from glance_core.errors import ConfigError, Conflict, InvalidImageData, LimitExceeded
from glance_plugins.imports.conversion.confinement import ConfinedProgram, Limits
from glance_plugins.imports.conversion.qemu_img import QemuImg
from tests.support.config import data_files, open_glance
from tests.support.disks import MIB, convert, noise, run
from tests.support.programs import need

pytestmark = pytest.mark.programs

GUEST = noise(MIB // 2).ljust(MIB, b"\0")
ISO = (bytes(32768) + b"\1CD001\1").ljust(MIB, b"\0")
SIZE_CAP = 32 * MIB
MEMBER = Caller(project_id="p1", roles={"member", "reader"})
POINTING_ELSEWHERE = [
    pytest.param("qcow2", "-b other -F raw", "backing file", id="backing file"),
    pytest.param("qcow2", "-o data_file=other", "data file", id="data file"),
    pytest.param("vmdk", "-o subformat=monolithicFlat", "other files", id="flat extent"),
]


def config(output_format="raw", *, steps="image_conversion", match=True, size_cap=SIZE_CAP):
    return {
        "DEFAULT": {"image_size_cap": size_cap},
        "image_import_opts": {"image_import_plugins": f"[{steps}]"},
        "image_conversion": {"output_format": output_format},
        "image_format": {"require_image_format_match": match},
    }


def created(folder, fmt, options="", size=MIB):
    (folder / "other").write_bytes(GUEST)
    run("qemu-img", "create", "-f", fmt, *options.split(), "disk", size, cwd=folder)
    return folder / "disk"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A service that converts to raw, with a lenient inspector. `calls` logs the arguments of the real qemu-img."""
    folder = tmp_path_factory.mktemp("site with spaces")
    (spy := folder / "qemu-img").write_text(f'#!/bin/sh\necho "$@" >> "{folder}/calls"\nexec {need("qemu-img")} "$@"\n')
    spy.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        glance = open_glance(folder, config(steps="image_conversion,image_decompression", match=False))
    with glance:
        yield SimpleNamespace(session=glance.acting_as(MEMBER), folder=folder, calls=folder / "calls")


@pytest.fixture
def make_site(make_glance, tmp_path):
    need("qemu-img")

    def make(*arguments, **options):
        session = make_glance(config(*arguments, **options)).acting_as(MEMBER)
        return SimpleNamespace(session=session, folder=tmp_path, calls=tmp_path / "calls")

    return make


def run_import(site, data, disk_format, container_format="bare"):
    """Return the image, the task and the new files."""
    site.calls.write_text("")
    before = data_files(site.folder)
    image = site.session.images.create(disk_format=disk_format, container_format=container_format)
    site.session.imports.stage(image.id, data)
    task = site.session.tasks.wait(site.session.imports.start(image.id, "glance-direct").id, 60)
    return site.session.images.get(image.id), task, data_files(site.folder) - before


def stored(site, data, *formats):
    image, task, files = run_import(site, data, *formats)
    assert (image.status, task.message) == ("active", "")
    (file,) = files
    assert image.size == file.stat().st_size
    return image, file


def refusal(site, data, disk_format, *container_format):
    image, task, files = run_import(site, data, disk_format, *container_format)
    assert (image.status, image.disk_format, task.status, files) == ("queued", disk_format, "failure", set())
    assert "/" not in task.message
    return task.message


@pytest.mark.parametrize(
    ("fmt", "options", "driver"),
    [
        ("qcow2", "", "qcow2"),
        ("qcow2", "compat=0.10", "qcow2"),
        ("vmdk", "", "vmdk"),
        ("vmdk", "subformat=streamOptimized", "vmdk"),
        ("vhd", "force_size=on", "vpc"),
        ("vhd", "force_size=on,subformat=fixed", "vpc"),
        ("vhdx", "block_size=1M", "vhdx"),
        ("vdi", "", "vdi"),
    ],
)
def test_disk_is_converted_with_its_format_stated(site, fmt, options, driver):
    image, file = stored(site, convert(GUEST, fmt, options), fmt)

    assert (image.disk_format, image.virtual_size) == ("raw", MIB)
    assert file.read_bytes() == GUEST
    commands = [line.split()[:3] for line in site.calls.read_text().splitlines()]
    assert commands == [[command, "-f", driver] for command in ("info", "measure", "convert")]


@pytest.mark.parametrize("output_format", ["qcow2", "vmdk"])
def test_output_format_is_the_configured_one(make_site, tmp_path, output_format):
    site = make_site(output_format)
    (tmp_path / "guest").write_bytes(GUEST)

    image, file = stored(site, GUEST, "raw")

    assert (image.disk_format, image.virtual_size) == (output_format, MIB)
    run("qemu-img", "compare", "-f", "raw", "-F", output_format, tmp_path / "guest", file)
    assert stored(site, data := convert(GUEST, output_format), output_format)[1].read_bytes() == data


@pytest.mark.parametrize("fmt", ["qcow2", "raw"])
def test_disk_is_unpacked_first(site, fmt):
    assert stored(site, gzip.compress(convert(GUEST, fmt)), fmt)[1].read_bytes() == GUEST


@pytest.mark.parametrize("container_format", ["ovf", "ova"])
def test_converted_disk_is_bare(site, container_format):
    image, _ = stored(site, convert(GUEST, "qcow2"), "qcow2", container_format)

    assert (image.disk_format, image.container_format) == ("raw", "bare")


@pytest.mark.parametrize(
    ("data", "formats"),
    [
        pytest.param(GUEST, ("raw", "bare"), id="same format"),
        pytest.param(ISO, ("iso", "bare"), id="iso"),
        *(pytest.param(GUEST, (name, name), id=name) for name in ("ami", "aki", "ari")),
        pytest.param(gzip.compress(GUEST), ("qcow2", "compressed"), id="archive"),
        pytest.param(gzip.compress(b"070701" + GUEST), ("raw", "bare"), id="ramdisk"),
    ],
)
def test_image_is_left_alone(site, data, formats):
    image, file = stored(site, data, *formats)

    assert (image.disk_format, image.container_format) == formats
    assert file.read_bytes() == data


@pytest.mark.parametrize("container_format", ["bare", "ovf", "ova"])
@pytest.mark.parametrize(("fmt", "options", "cause"), POINTING_ELSEWHERE)
def test_unsafe_disk_never_reaches_qemu_img(site, tmp_path, fmt, options, cause, container_format):
    assert cause in refusal(site, created(tmp_path, fmt, options).read_bytes(), fmt, container_format)
    assert site.calls.read_text() == ""


@pytest.mark.parametrize(
    ("make", "declared", "cause"),
    [
        pytest.param(lambda: GUEST, "qcow2", "does not match", id="raw as qcow2"),
        pytest.param(lambda: convert(GUEST, "qcow2"), "vmdk", "does not match", id="qcow2 as vmdk"),
        pytest.param(lambda: convert(GUEST, "qcow2"), "raw", "which is qcow2", id="qcow2 as raw"),
        pytest.param(lambda: ISO, "raw", "which is iso", id="iso as raw"),
        pytest.param(lambda: GUEST, "iso", "does not match", id="raw as iso"),
        pytest.param(lambda: GUEST, "ploop", "cannot convert", id="no driver"),
    ],
)
def test_data_of_another_format_never_reaches_qemu_img(site, make, declared, cause):
    assert cause in refusal(site, make(), declared)
    assert site.calls.read_text() == ""


@pytest.mark.parametrize(("fmt", "options", "cause"), POINTING_ELSEWHERE)
def test_qemu_img_finds_what_an_inspector_might_miss(tmp_path, monkeypatch, fmt, options, cause):
    monkeypatch.chdir(tmp_path)  # where QEMU looks for a data file
    path = created(tmp_path, fmt, options)

    with pytest.raises(InvalidImageData, match=cause):
        QemuImg().checked_size(path, fmt, lambda: None)


def test_disk_within_a_disk_is_refused(site):
    assert "holds another image" in refusal(site, convert(convert(GUEST, "qcow2"), "qcow2"), "qcow2")


def test_encrypted_disk_is_refused(site, tmp_path):
    options = "--object secret,id=key,data=test -o encrypt.format=aes,encrypt.key-secret=key"

    assert "encrypted" in refusal(site, created(tmp_path, "qcow2", options).read_bytes(), "qcow2")


def test_complaint_of_qemu_img_is_passed_on_without_paths(site):
    data = bytearray(convert(GUEST, "qcow2"))
    data[39] = 0  # the L1 table's size

    message = refusal(site, bytes(data), "qcow2")

    assert "L1 table" in message
    assert "spaces" not in message


def test_virtual_size_may_reach_the_cap_but_not_pass_it(make_site, tmp_path):
    site = make_site(size_cap=MIB)

    assert stored(site, created(tmp_path, "qcow2").read_bytes(), "qcow2")[0].size == MIB
    assert "virtual size" in refusal(site, created(tmp_path, "qcow2", size=MIB + 512).read_bytes(), "qcow2")


def test_output_stops_at_the_cap(make_site):
    assert f"{MIB} bytes of output" in refusal(make_site("qcow2", size_cap=MIB), noise(MIB), "raw")


def test_missing_qemu_img_stops_start_up(make_glance, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(ConfigError, match="qemu-img"):
        make_glance(config())


def confined(code, checkpoint=lambda: None, **limits):
    generous = Limits(cpu_seconds=60, wall_seconds=60, address_space=512 * MIB, file_size=MIB)
    return ConfinedProgram(sys.executable).run(["-Ic", code], replace(generous, **limits), checkpoint)


@pytest.mark.parametrize(
    ("code", "limits", "cause"),
    [
        pytest.param("while True: pass", {"cpu_seconds": 1}, "1 s of CPU time", id="CPU"),
        pytest.param("import time; time.sleep(600)", {"wall_seconds": 0.1}, "time limit", id="wall"),
    ],
)
def test_program_is_stopped_at_its_time_limit(code, limits, cause):
    with pytest.raises(LimitExceeded, match=cause):
        confined(code, **limits)


def test_program_has_limited_memory_and_none_of_the_services_secrets(monkeypatch):
    monkeypatch.setenv("OS_DATABASE__CONNECTION", "secret")

    done = confined("import os; print(os.environ); bytes(1 << 30)")

    assert "MemoryError" in done.stderr
    assert "OS_DATABASE" not in done.stdout


def test_program_is_killed_when_the_import_stops(tmp_path):
    link = tmp_path / "pid"

    def checkpoint():
        if link.is_symlink():
            raise Conflict("The image was deleted.")

    with pytest.raises(Conflict):
        confined(f"import os, time; os.symlink(str(os.getpid()), {str(link)!r}); time.sleep(600)", checkpoint)

    assert not Path("/proc", link.readlink()).exists()
