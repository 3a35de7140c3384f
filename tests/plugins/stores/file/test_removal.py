"""Deletes with a fence."""

import errno
import itertools
import os
import sys
from contextlib import suppress

import pytest

from glance_core import Caller
from glance_core.errors import Conflict, DataNotFound
from glance_core.ports import Access, Fence, Write
from glance_plugins.stores.file import removal
from tests.plugins.stores.file.test_folders import ACCESS, ID
from tests.plugins.stores.file.test_store import failing, file_store


def fenced(confirm=lambda: None):
    return Access(caller=Caller(), fence=Fence(confirm=confirm, seconds=60))


def commit(store):
    writer = store.create(Write(caller=Caller(), image_id=ID, attempt_id="a"))
    writer.write(b"same")
    return writer.commit().url


def delete_with_a_freeze(store, url, step):
    """Before the delete's line of that number, another worker finishes it and commits anew. Return whether one did."""
    lines, successors = itertools.count(), []

    def confirm():
        if successors:
            raise Conflict("The lease is lost.")

    def trace(frame, event, argument):
        if frame.f_code.co_filename not in (removal.__file__, __file__):
            return None
        if event in ("line", "return") and next(lines) == step:
            with suppress(DataNotFound):
                store.delete(url, fenced())
            successors.append(commit(store))
        return trace

    request, tracer = fenced(confirm), sys.gettrace()
    sys.settrace(trace)
    try:
        with suppress(Conflict, DataNotFound):
            store.delete(url, request)
    finally:
        sys.settrace(tracer)
    return bool(successors)


def test_a_delete_that_freezes_at_any_line_spares_a_later_commit(tmp_path):
    store = file_store(tmp_path)
    url, step = commit(store), 0

    while delete_with_a_freeze(store, url, step):
        assert os.listdir(tmp_path / "images") == [ID], f"frozen at line {step}"
        step += 1

    assert step > 20
    assert not os.listdir(tmp_path / "images")


def test_a_delete_whose_folder_is_taken_away_tries_again(tmp_path):
    store = file_store(tmp_path)
    work = [lambda: None, lambda: store.abandon(Write(caller=Caller(), image_id=ID, attempt_id="b"))]

    store.delete(commit(store), fenced(lambda: work.pop()()))

    assert (work, os.listdir(tmp_path / "images")) == ([], [])


def test_what_a_killed_delete_left_is_listed_and_discarded(tmp_path):
    store = file_store(tmp_path)
    (left := tmp_path / "images" / f".{ID}.deleting" / "1f").mkdir(parents=True)
    (left / "data").write_bytes(b"data")

    (entry,) = store.entries(ACCESS)
    store.discard(entry, ACCESS)

    assert (entry.image_id, entry.location, os.listdir(tmp_path / "images")) == (ID, None, [])


@pytest.mark.parametrize("call", ["mkdir", "rename"])
@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_does_not_stop_a_delete(tmp_path, monkeypatch, call, number):
    url = commit(store := file_store(tmp_path))
    monkeypatch.setattr(os, call, failing(number))

    store.delete(url, fenced())

    assert not os.listdir(tmp_path / "images")
