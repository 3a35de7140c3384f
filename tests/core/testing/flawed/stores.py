import os
import tempfile
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import ClassVar

import pytest

from glance_core import Location
from glance_core.errors import AlreadyStored, DataInUse, DataNotFound, StoreFull, StoreUnavailable
from glance_core.ports import Entry, Stat
from glance_core.testing import StoreContract


class MemoryStore:
    def __init__(self, flaw):
        self.flaw, self.held, self.attempts, self.state = flaw, {}, {}, None
        self.file, self.thread = None, threading.get_ident()

    def owns(self, url):
        if self.flaw == "parses any URL":
            return url.split("://")[1]
        return url.startswith("memory://") and (self.flaw != "owns only what is there" or url in self.held)

    def data(self, url):
        if self.state == "down":
            raise (DataNotFound if self.flaw == "outage as loss" else StoreUnavailable)("It is down.")
        if url not in self.held and self.flaw != "missing as empty":
            raise DataNotFound("Not at user:s3cret." if self.flaw == "secret in an error" else "Not there.")
        return self.held.get(url, b"")

    def open(self, url, request):
        return Reader(self, self.data(url), request)

    def stat(self, url, request):
        image_id = url if self.flaw == "wrong image id" else url.removeprefix("memory://")
        return Stat(size=len(self.data(url)) + (self.flaw == "wrong size"), image_id=image_id)

    def create(self, request):
        if self.flaw == "serves one thread" and threading.get_ident() != self.thread:
            raise RuntimeError
        return Writer(self, request)

    def delete(self, url, request):
        if self.flaw != "deletes in silence":
            self.data(url)
        if self.state == url and self.flaw != "deletes data in use":
            raise DataInUse("It has a clone.")
        if request.fence and self.flaw == "confirms too late":
            del self.held[url]
        if request.fence:
            request.fence.confirm()
        if self.flaw == "deletes everything":
            self.held.clear()
        if self.flaw == "keeps a trash folder":
            self.held["trash"] = b""
        self.held.pop(url, None)

    def abandon(self, request):
        if self.flaw == "abandons everything":
            for chunks in self.attempts.values():
                chunks.clear()
        if self.flaw == "abandons only what began":
            del self.attempts[request.image_id, request.attempt_id]
        if self.flaw != "abandons nothing":
            self.attempts.pop((request.image_id, request.attempt_id), None)
        return [] if self.flaw == "hides a commit" else self.find(request.image_id, request)

    def find(self, image_id, request):
        return [Location(url)] if (url := f"memory://{image_id}") in self.held else []

    def entries(self, request):
        if self.state == "down" and self.flaw != "lists nothing in an outage":
            raise StoreUnavailable("It is down.")
        now = datetime.now(UTC).replace(tzinfo=None if self.flaw == "times without a zone" else UTC)
        name = "s3cret" if self.flaw == "secret in a name" else "an object"
        for url, data in self.held.items():
            yield Entry(name=name, size=len(data), modified_at=now, image_id=url[9:], location=Location(url))
        for image_id, attempt in () if self.flaw == "hides attempts" else self.attempts:
            yield Entry(name=name, size=None, modified_at=now, image_id=image_id, attempt=attempt)

    def identity(self, url, request):
        data = self.data(url)
        return str(data) if self.flaw == "identity by content" else url

    def discard(self, entry, request):
        self.attempts.pop((entry.image_id, entry.attempt), None)
        if self.flaw == "discards data":
            self.held.pop(entry.location.url)

    def check_readiness(self, request):
        if self.state == "down" and self.flaw != "always ready":
            raise StoreUnavailable("It is down.")
        if self.flaw == "leaves its probe":
            self.held["probe"] = b""

    def free_bytes(self, request):
        return -1 if self.flaw == "negative space" else None

    def describe(self):
        return {"setting": {"describes a set": {1}, "describes a secret": "s3cret"}.get(self.flaw, 1)}


class Reader:
    def __init__(self, store, data, request):
        self.flaw, self.size = store.flaw, len(data)
        self.file = store.file if self.flaw == "readers share a file" else None
        if self.file is None:
            self.file = store.file = tempfile.TemporaryFile(buffering=-1 if self.flaw == "reads ahead" else 0)  # noqa: SIM115
            self.file.write(data)
        self.fileno = self.file.fileno
        self.file.flush()
        os.lseek(self.fileno(), request.offset, os.SEEK_SET)
        self.left = len(data) if request.length is None or self.flaw == "ignores the length" else request.length

    def read(self, size):
        piece = self.file.read(min(size, self.left))
        self.left -= len(piece)
        return piece

    def close(self):
        if self.flaw == "closes once":
            self.file.tell()
        self.file.close()


class Writer:
    def __init__(self, store, request):
        self.store, self.flaw, self.size, self.thread = store, store.flaw, request.size, threading.get_ident()
        self.url, self.is_committed = f"memory://{request.image_id}", False
        self.key = (request.image_id, "" if self.flaw == "attempts share a name" else request.attempt_id)
        store.attempts[self.key] = []

    def write(self, chunk):
        if self.store.state == "down" or (self.flaw == "bound to a thread" and threading.get_ident() != self.thread):
            raise StoreUnavailable("It is down.")
        if self.store.state == "full":
            raise (StoreUnavailable if self.flaw == "full as an outage" else StoreFull)("It is full.")
        self.store.attempts[self.key].append(chunk if self.flaw == "keeps the buffer" else bytes(chunk))
        if self.flaw == "writes in place":
            self.store.held[self.url] = bytes(chunk)

    def commit(self):
        if self.url in self.store.held and self.flaw not in ("overwrites", "writes in place"):
            raise AlreadyStored("It is there.")
        data = b"".join(self.store.attempts.pop(self.key))
        data = data.rstrip(b"\0") if self.flaw == "drops zeros at the end" else data
        self.store.held[self.url] = data[: self.size or 0] if self.flaw == "needs the size" else data
        self.is_committed = True
        return Location(self.url)

    def abort(self):
        if self.flaw != "leaves partial data":
            self.store.attempts.pop(self.key, None)
        if self.flaw == "abort deletes data":
            self.store.held.pop(self.url, None)
        if self.flaw == "abort keeps the name" and not self.is_committed:
            self.store.held[self.url] = b""


class TestStore(StoreContract):
    FLAWS: ClassVar = {
        "test_returns_exactly_what_it_holds": ["wrong size"],
        "test_reads_a_range": ["ignores the length"],
        "test_readers_do_not_disturb_each_other": ["readers share a file"],
        "test_a_reader_can_be_closed_early_and_twice": ["closes once"],
        "test_a_file_backed_reader_is_positioned_at_its_offset": ["reads ahead"],
        "test_missing_data_is_reported_at_once": ["missing as empty", "secret in an error"],
        "test_an_outage_is_reported_at_once_and_not_as_missing_data": ["outage as loss"],
        "test_owns_its_own_urls": ["owns only what is there"],
        "test_disowns_other_urls_without_raising": ["parses any URL"],
        "test_a_description_is_json": ["describes a set", "describes a secret"],
        "test_a_check_of_readiness_passes_and_leaves_nothing": ["leaves its probe"],
        "test_is_not_ready_in_an_outage": ["always ready"],
        "test_free_space_is_a_number_of_bytes_or_unknown": ["negative space"],
        "test_is_writable": ["has no methods"],
        "test_an_image_id_is_that_of_the_write": ["wrong image id"],
        "test_takes_data_of_unknown_size": ["needs the size"],
        "test_does_not_interpret_the_data": ["drops zeros at the end"],
        "test_does_not_keep_the_callers_buffer": ["keeps the buffer"],
        "test_a_writer_may_move_between_threads": ["bound to a thread"],
        "test_nothing_is_visible_before_the_commit": ["writes in place"],
        "test_abort_leaves_nothing": ["leaves partial data"],
        "test_delete_leaves_nothing": ["keeps a trash folder"],
        "test_an_image_can_be_stored_after_an_abort": ["abort keeps the name"],
        "test_abort_after_commit_keeps_the_data": ["abort deletes data"],
        "test_abort_spares_another_attempt": ["attempts share a name"],
        "test_the_first_commit_wins": ["overwrites"],
        "test_delete_spares_other_images": ["deletes everything"],
        "test_deleting_missing_data_says_so": ["deletes in silence"],
        "test_a_delete_with_a_fence_that_holds_leaves_nothing": ["keeps a trash folder"],
        "test_a_fence_that_refuses_keeps_the_data": ["confirms too late"],
        "test_writing_and_deleting_report_an_outage": ["outage as loss", "lists nothing in an outage"],
        "test_a_full_backend_says_so": ["full as an outage"],
        "test_data_in_use_is_kept": ["deletes data in use"],
        "test_threads_can_share_the_store": ["serves one thread"],
        "test_abandon_discards_unfinished_data": ["abandons nothing"],
        "test_abandon_returns_what_the_attempt_committed_and_keeps_it": ["hides a commit"],
        "test_abandon_of_an_attempt_that_never_began_does_nothing": ["abandons only what began"],
        "test_abandon_spares_other_images": ["abandons everything"],
        "test_lists_and_finds_an_images_data_until_it_is_deleted": ["times without a zone", "secret in a name"],
        "test_an_unfinished_attempt_is_listed_as_one_and_can_be_discarded": ["hides attempts"],
        "test_discard_spares_committed_data": ["discards data"],
        "test_an_identity_belongs_to_one_object": ["identity by content"],
    }

    @pytest.fixture
    def store(self, flaw):
        return SimpleNamespace() if flaw == "has no methods" else MemoryStore(flaw)

    @pytest.fixture
    def secrets(self):
        return ["s3cret"]

    @pytest.fixture
    def contents(self, store):
        return lambda: {*store.held, *store.attempts}

    @pytest.fixture
    def in_use(self, store):
        @contextmanager
        def in_state(state):
            store.state = state
            yield
            store.state = None

        return in_state

    @pytest.fixture
    def outage(self, in_use):
        return lambda: in_use("down")

    @pytest.fixture
    def no_room(self, in_use):
        return lambda: in_use("full")
