"""A catalog in a folder: who can read it, and which of the folder's settings count."""

import os
import stat

import pytest

from glance_core import Caller, Glance
from glance_core.errors import ConfigError, Forbidden

DATA = ["glance.sqlite", "glance.sqlite-shm", "glance.sqlite-wal", "images", "staging"]
CLOSED = '"add_image": "!"'


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def open_to_others(folder):
    return [name for name in (".", *DATA) if (folder / name).stat().st_mode & 0o077]


def test_a_new_catalog_is_closed_to_other_users(tmp_path):
    with Glance.open(tmp_path / "new") as glance:
        glance.as_admin().images.create()

        assert open_to_others(tmp_path / "new") == []


def test_a_catalog_that_was_open_is_closed_when_it_is_next_used(tmp_path):
    (tmp_path / "site.conf").touch()
    with Glance.open(tmp_path) as running:
        image = running.as_admin().images.create()
        for path in (tmp_path / name for name in (".", *DATA)):
            path.chmod(0o755 if path.is_dir() else 0o644)

        with Glance.open(tmp_path) as glance:
            assert glance.as_admin().images.get(image) == image
            assert open_to_others(tmp_path) == []


@pytest.mark.parametrize("kind", ["holds other things", "home", "shared like /tmp"])
def test_a_folder_that_has_other_uses_keeps_its_mode(tmp_path, monkeypatch, kind):
    mode = 0o1777 if kind == "shared like /tmp" else 0o755
    tmp_path.chmod(mode)
    if kind == "home":
        monkeypatch.setenv("HOME", str(tmp_path))
    elif kind == "holds other things":
        (tmp_path / "notes.txt").touch()

    with Glance.open(tmp_path) as glance:
        glance.as_admin().images.create()

        assert (stat.S_IMODE(tmp_path.stat().st_mode), open_to_others(tmp_path)) == (mode, ["."])


def may_create(folder):
    with Glance.open(folder) as glance:
        try:
            return bool(glance.acting_as(Caller(project_id="p1", roles={"admin"})).images.create())
        except Forbidden:
            return False


@pytest.mark.parametrize(
    ("setting", "path", "applies"),
    [
        ("", "catalog/policy.yaml", True),
        ("", "catalog/policy.d/ours.yaml", True),
        ("policy_file = ours.yaml", "catalog/ours.yaml", True),
        ("policy_dirs = rules", "catalog/rules/ours.yaml", True),
        ("policy_file = ~/ours.yaml", "ours.yaml", True),
        ("", "policy.yaml", False),
        ("", ".glance/policy.d/ours.yaml", False),
    ],
)
def test_the_folders_policy_applies_and_no_other(tmp_path, monkeypatch, setting, path, applies):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name, text in {"catalog/site.conf": f"[oslo_policy]\n{setting}", path: CLOSED}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert may_create(tmp_path / "catalog") is not applies


def test_a_policy_file_that_is_named_and_missing_keeps_the_catalog_shut(tmp_path, monkeypatch):
    monkeypatch.setenv("OS_OSLO_POLICY__POLICY_FILE", "ours.yaml")

    with pytest.raises(ConfigError, match=r"ours\.yaml cannot be read"):
        Glance.open(tmp_path)


def test_each_overridden_setting_is_named_without_its_value(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("OS_DATABASE__CONNECTION", "mysql://glance:s3cret@db/glance")
    settings = "[DEFAULT]\nenabled_backends = a:file\nimage_size_cap = 9\n[glance_store]\nfilesystem_store_datadir = x"
    (tmp_path / "site.conf").write_text(settings)

    Glance.open(tmp_path).close()

    assert [message.partition(": is overridden")[0] for message in caplog.messages] == [
        "environment variable OS_DATABASE__CONNECTION: [database] connection",
        f"{tmp_path}/site.conf: [DEFAULT] enabled_backends",
        f"{tmp_path}/site.conf: [glance_store] filesystem_store_datadir",
    ]
    assert "s3cret" not in caplog.text
