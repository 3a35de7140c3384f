"""Where options come from."""

import os
import subprocess
import sys
import tempfile

import pytest
from oslo_config import cfg

from glance_core import PluginContext
from glance_core.errors import ConfigError

TEXT = "[sample]\nvalue = café\n"


def value(*paths):
    return PluginContext.from_config(*paths).options([cfg.StrOpt("value")], "sample").value


def write(path, word):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"[sample]\nvalue = {word}\n")
    return path


def test_later_sources_win_and_the_environment_wins_over_all(tmp_path, monkeypatch):
    for name in ("a/10.conf", "a/20.conf", "a/30.conf.bak", "a/.40.conf", "b/00.conf", "file.ini"):
        write(tmp_path / name, name)
    a, b, file = tmp_path / "a", tmp_path / "b", tmp_path / "file.ini"

    assert [value(a), value(a, b), value(b, a)] == ["a/20.conf", "b/00.conf", "a/20.conf"]
    assert [value(a, file), value(file, b)] == ["file.ini", "b/00.conf"]
    monkeypatch.setenv("OS_SAMPLE__VALUE", "environment")
    assert value(a, file) == "environment"


def test_a_named_file_is_looked_for_beside_the_config(tmp_path):
    for name in ("a/x.conf", "a/both", "a/first", "b/both", "b/x.conf"):
        write(tmp_path / name, "")

    context = PluginContext.from_config(tmp_path / "a", tmp_path / "b")

    assert context.find_file("first") == str(tmp_path / "a/first")
    # As oslo.config has it, the first folder wins.
    assert context.find_file("both") == str(tmp_path / "a/both")


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(TEXT.encode("utf-8-sig"), id="byte-order mark"),
        pytest.param(TEXT.encode("utf-16"), id="UTF-16"),
        pytest.param(TEXT.replace("\n", "\r\n").encode(), id="CRLF"),
        pytest.param(TEXT.replace("\n", "\r").encode(), id="CR"),
        pytest.param(TEXT.rstrip().encode(), id="no last line end"),
        pytest.param('# note\n[Sample]\n; note\nvalue:\t"café"  \n'.encode(), id="comments, colon and quotes"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "a.conf").write_bytes(data)

    assert value(tmp_path) == "café"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(TEXT.encode("latin-1"), "line 2 is not UTF-8", id="Latin-1"),
        pytest.param(b"\0\0", "is not text", id="binary"),
        pytest.param(b"[database]\ns3cret\n", "line 2", id="no equals sign"),
        pytest.param(b"[database]\n  password = s3cret\n", "line 2", id="indented"),
        pytest.param(b"password = s3cret\n", "Section must be started", id="no section"),
        pytest.param(b"[database\n", "line 1", id="open bracket"),
        pytest.param(b"#" * ((4 << 20) + 1), "4 MiB", id="too large"),
    ],
)
def test_an_unreadable_file_is_named_and_not_quoted(tmp_path, data, cause):
    (tmp_path / "a.conf").write_bytes(data)

    with pytest.raises(ConfigError, match=rf"a\.conf: .*{cause}") as refusal:
        value(tmp_path)

    assert "s3cret" not in str(refusal.value)


def test_a_value_reads_the_same_in_any_locale(tmp_path):
    (tmp_path / "a.conf").write_bytes(TEXT.encode())
    script = (
        "from glance_core import PluginContext; from oslo_config.cfg import StrOpt;"
        "print(ascii(PluginContext.from_config('.').options([StrOpt('value')], 'sample').value))"
    )
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}

    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert done.stdout.strip() == ascii("café")


def test_a_bad_value_is_blamed_on_the_source_that_wins(tmp_path, monkeypatch):
    (tmp_path / "1.conf").write_text("[DEFAULT]\nimage_size_cap = 5\n")
    (tmp_path / "2.conf").write_text("[DEFAULT]\nimage_size_cap = big\n")
    (tmp_path / "3.conf").write_text("[DEFAULT]\n")

    with pytest.raises(ConfigError, match=r"2\.conf: \[DEFAULT\] image_size_cap: .*big"):
        _ = PluginContext.from_config(tmp_path).settings
    monkeypatch.setenv("OS_DEFAULT__IMAGE_SIZE_CAP", "huge")
    with pytest.raises(ConfigError, match=r"OS_DEFAULT__IMAGE_SIZE_CAP: .*huge"):
        _ = PluginContext.from_config(tmp_path).settings


def test_a_variable_gives_a_repeatable_option_one_value(tmp_path, monkeypatch):
    monkeypatch.setenv("OS_SAMPLE__FOLDERS", "/srv/images")

    assert PluginContext.from_config(tmp_path).options([cfg.MultiStrOpt("folders")], "sample").folders == [
        "/srv/images"
    ]


@pytest.mark.parametrize(
    ("text", "size"), [("0", None), ("7", 7), ("7B", 7), ("2KB", 2048), ("3 mb", 3 << 20), ("1TB", 1 << 40)]
)
def test_units_of_the_storage_quota(tmp_path, text, size):
    (tmp_path / "a.conf").write_text(f"[DEFAULT]\nuser_storage_quota = {text}\n")

    assert PluginContext.from_config(tmp_path).settings.user_storage_quota == size


def test_a_folder_that_may_not_be_read_is_not_taken_for_empty(tmp_path, monkeypatch):
    def refused(folder):  # root may read any folder
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(type(tmp_path), "iterdir", refused)

    with pytest.raises(ConfigError, match=f"{tmp_path}: cannot be read: Permission denied"):
        PluginContext.from_config(tmp_path)


def test_reading_the_config_needs_no_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))

    assert value(write(tmp_path / "a.conf", "word")) == "word"


def test_libraries_find_the_real_files_and_their_neighbours(tmp_path):
    file = write(tmp_path / "$etc/a.conf", "word")
    neighbour = write(tmp_path / "empty/policy.yaml", "")

    conf = PluginContext.from_config(file, neighbour.parent).conf

    assert (conf.config_file, conf.find_file("policy.yaml")) == ([str(file)], str(neighbour))


def test_an_empty_number_gives_plugins_the_default(tmp_path):
    (tmp_path / "a.conf").write_text("[DEFAULT]\nlimit_param_default =\n")

    assert PluginContext.from_config(tmp_path).settings.limit_param_default == 25


def test_a_peek_leaves_the_option_to_the_library_that_declares_it(tmp_path):
    context = PluginContext.from_config(write(tmp_path / "a.conf", "7"))

    assert context.peek([cfg.StrOpt("value")], "sample").value == "7"
    assert context.options([cfg.IntOpt("value")], "sample").value == 7


@pytest.mark.parametrize(
    ("given", "variable", "read"),
    [
        ([], None, "glance api manage common.d api.d"),
        (["file.conf"], None, "common.d api.d file"),
        (["folder"], None, "glance api manage folder"),
        (["folder", "file.conf"], None, "folder file"),
        ([".glance"], None, "api manage glance"),
        ([], "folder", "folder common.d api.d"),
    ],
)
def test_a_command_finds_the_files_that_glance_would(tmp_path, monkeypatch, given, variable, read):
    files = {"glance": "glance", "glance-api": "api", "glance-manage": "manage", "../file": "file"}
    files |= {"glance.conf.d/a": "common.d", "glance-api.conf.d/a": "api.d", "../folder/glance-api": "folder"}
    for name, word in files.items():
        write(tmp_path / f".glance/{name}.conf", word)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OS_GLANCE_CONFIG_DIR", str(tmp_path / variable) if variable else "")

    context = PluginContext.from_command_line([tmp_path / each for each in given], "glance-manage")

    assert context.options([cfg.MultiStrOpt("value")], "sample").value == read.split()
