"""The programs that sites run from cron, beside a running server."""

import os
import socket

import pytest

from glance_plugins.cli.cache import cleaner, prefetcher, pruner
from tests.support.config import moved_away, write_config


@pytest.fixture
def etc(tmp_path, monkeypatch):
    """The config's folder, which the programs find by themselves."""
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".glance").symlink_to(tmp_path / "etc")
    return tmp_path / "etc"


def test_the_pruner_takes_its_limit_from_the_caches_own_config(node, etc, tmp_path, capsys):
    first, second, third = (node.cached(bytes([each]) * 1000) for each in range(3))
    (etc / "glance-cache.conf").write_text("[DEFAULT]\nimage_cache_max_size = 1000\n")
    capsys.readouterr()

    with moved_away(tmp_path / "store1"):
        assert pruner([]) == 0

    assert capsys.readouterr() == ("", "")
    assert list(node.entries()) == [third]
    assert [node.api.download(each).body for each in (first, second)] == [b"\0" * 1000, b"\1" * 1000]


def test_a_job_under_another_host_name_does_not_pass_for_a_node(make_node, etc, monkeypatch):
    node = make_node(worker_self_reference_url=None)
    _, kept = node.cached(b"a" * 1000), node.cached(b"b" * 1000)
    (etc / "glance-cache.conf").write_text("[DEFAULT]\nimage_cache_max_size = 1000\n")
    holders = node.admin.get(f"/v2/cache/nodes/{kept}").json
    monkeypatch.setattr(socket, "gethostname", lambda: "job-1234")

    assert pruner([]) == 0

    assert list(node.entries()) == [kept]
    assert node.admin.get(f"/v2/cache/nodes/{kept}").json == holders


def test_the_cleaner_removes_invalid_and_stalled_files_alone(node, etc):
    image = node.cached(b"data")
    for name in ("invalid/bad", "incomplete/stalled", "incomplete/growing"):
        (node.folder / name).write_bytes(b"x")
    os.utime(node.folder / "incomplete/stalled", (0, 0))

    assert cleaner([]) == 0

    assert node.files() == {image, "incomplete/growing"}


def test_the_prefetcher_fetches_the_queue_and_fails_while_the_store_is_away(node, etc, tmp_path):
    image = node.api.uploaded(b"data")
    assert node.admin.call("PUT", f"/v2/queued_images/{image}").status == 200

    with moved_away(tmp_path / "store1"):
        assert (prefetcher([]), node.queued()) == (1, [image])
    assert (prefetcher([]), node.queued(), list(node.entries())) == (0, [], [image])


@pytest.mark.parametrize("program", [pruner, cleaner, prefetcher])
def test_without_a_cache_nothing_is_made(program, etc, tmp_path, capsys):
    write_config(tmp_path)
    assert program([]) == 1
    assert "image_cache_dir: is not set" in capsys.readouterr().err

    write_config(tmp_path, {"DEFAULT": {"image_cache_dir": tmp_path / "unused"}})
    assert program([]) == 0
    assert not (tmp_path / "unused").exists()
