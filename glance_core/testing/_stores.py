"""One test for each promise of the store port."""

# Fixtures that authors have no use for are private.
# ruff: noqa: PT019

import json
import os
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, suppress

import pytest

from glance_core.errors import AlreadyStored, Conflict, DataInUse, DataNotFound, StoreFull, StoreUnavailable
from glance_core.model.caller import Caller
from glance_core.model.image import Location
from glance_core.ports import (
    Access,
    ChecksReadiness,
    Described,
    Fence,
    FileBacked,
    Listable,
    Read,
    Reader,
    Recoverable,
    Stat,
    Store,
    TellsFreeSpace,
    WritableStore,
    Write,
    Writer,
)
from glance_core.testing._shared import MIB, Contract, assert_fit_for_users, drain, noise, returned

Put = Callable[[bytes], str]
Condition = Callable[[], AbstractContextManager[object]]


class ReadOnlyStoreContract(Contract):
    """The contract suite for any store. Supply these fixtures:

    - `store`: the store;
    - `put`: a function that places bytes in it and returns their URL;
    - `missing_url`: a URL that it owns, with nothing there.

    `outage` is optional: a function that returns a context manager, inside which the backend does not work.
    """

    @pytest.fixture
    def outage(self) -> Condition:
        pytest.skip("the fixture `outage` is not supplied")

    @pytest.mark.parametrize("size", [0, 1, 4097, 3 * MIB + 1])
    def test_returns_exactly_what_it_holds(self, store: Store, put: Put, caller: Caller, size: int) -> None:
        url = put(data := noise(size))

        reader = returned(store.open(url, Read(caller=caller)), Reader, "open")
        assert reader.size in (size, None)
        assert drain(reader) == data
        assert returned(store.stat(url, Access(caller=caller)), Stat, "stat").size == size

    @pytest.mark.parametrize(
        ("offset", "length"),
        [(0, 1), (0, 5000), (1, None), (100, 900), (4999, 1), (4999, None), (4000, 9000), (10, 0)],
    )
    def test_reads_a_range(self, store: Store, put: Put, caller: Caller, offset: int, length: int | None) -> None:
        url = put(data := noise(5000))

        reader = store.open(url, Read(caller=caller, offset=offset, length=length))
        assert reader.size in (5000, None)
        assert drain(reader, step=777) == data[offset:][:length]

    def test_readers_do_not_disturb_each_other(self, store: Store, put: Put, caller: Caller) -> None:
        url = put(data := noise(200_000))
        first, second = store.open(url, Read(caller=caller)), store.open(url, Read(caller=caller, offset=7))

        head = first.read(100)
        assert drain(second) == data[7:]
        assert head + drain(first) == data

    def test_a_reader_can_be_closed_early_and_twice(self, store: Store, put: Put, caller: Caller) -> None:
        url = put(data := noise(2 * MIB))
        reader = store.open(url, Read(caller=caller))
        reader.read(1)
        reader.close()
        reader.close()

        assert drain(store.open(url, Read(caller=caller))) == data

    def test_a_file_backed_reader_is_positioned_at_its_offset(self, store: Store, put: Put, caller: Caller) -> None:
        with closing(store.open(put(data := noise(1000)), Read(caller=caller, offset=300))) as reader:
            if not isinstance(reader, FileBacked):
                pytest.skip("the store's readers are not file-backed")
            assert os.lseek(reader.fileno(), 0, os.SEEK_CUR) == 300
            assert os.pread(reader.fileno(), 1000, 0) == data
            position = 300 + len(reader.read(10))
            assert os.lseek(reader.fileno(), 0, os.SEEK_CUR) == position

    def test_missing_data_is_reported_at_once(
        self, store: Store, missing_url: str, caller: Caller, secrets: Sequence[str]
    ) -> None:
        for call in (store.open, store.stat):
            with pytest.raises(DataNotFound) as failure:
                call(missing_url, Read(caller=caller))
            assert_fit_for_users(failure.value, secrets)

    def test_an_outage_is_reported_at_once_and_not_as_missing_data(
        self, outage: Condition, store: Store, put: Put, caller: Caller, secrets: Sequence[str]
    ) -> None:
        url = put(b"data")
        with outage():
            assert store.owns(url)
            for call in (store.open, store.stat):
                with pytest.raises(StoreUnavailable) as failure:
                    call(url, Read(caller=caller))
                assert_fit_for_users(failure.value, secrets)

        assert drain(store.open(url, Read(caller=caller))) == b"data"

    def test_owns_its_own_urls(self, store: Store, put: Put, missing_url: str) -> None:
        assert store.owns(put(b"data"))
        assert store.owns(missing_url)

    @pytest.mark.parametrize("url", ["", "nonsense", "://", "other://[", "other://host/image", "other://\0"])
    def test_disowns_other_urls_without_raising(self, store: Store, url: str) -> None:
        assert not store.owns(url)

    def test_a_description_is_json(self, store: Store, secrets: Sequence[str]) -> None:
        if not isinstance(store, Described):
            pytest.skip("the store does not describe itself")
        assert json.loads(json.dumps(dict(store.describe()))).keys() == store.describe().keys()
        assert not any(secret in str(dict(store.describe())) for secret in secrets)


class StoreContract(ReadOnlyStoreContract):
    """The contract suite for a writable store. Supply the fixture `store`.

    These fixtures are optional, and their tests are skipped without them:

    - `contents`: a function that lists everything in the backend, partial data included;
    - `outage`, `no_room`: functions that return a context manager, inside which the backend is down, or full;
    - `in_use`: as those, for a URL, if something can depend on data so that it cannot be deleted.
    """

    @pytest.fixture
    def no_room(self) -> Condition:
        pytest.skip("the fixture `no_room` is not supplied")

    @pytest.fixture
    def in_use(self) -> Callable[[str], AbstractContextManager[object]]:
        pytest.skip("the fixture `in_use` is not supplied")

    @pytest.fixture
    def contents(self) -> Callable[[], set[object]]:
        pytest.skip("the fixture `contents` is not supplied")

    @pytest.fixture
    def _begin(self, store: WritableStore, caller: Caller) -> Callable[..., Writer]:
        def _begin(image_id: str | None = None, size: int | None = None) -> Writer:
            image_id = image_id or str(uuid.uuid4())
            request = Write(caller=caller, image_id=image_id, attempt_id=uuid.uuid4().hex, size=size)
            return returned(store.create(request), Writer, "create")

        return _begin

    @pytest.fixture
    def put(self, _begin: Callable[..., Writer]) -> Put:
        return lambda data: self._store(_begin(size=len(data)), data).url

    @pytest.fixture
    def missing_url(self, store: WritableStore, put: Put, caller: Caller) -> str:
        store.delete(url := put(b"soon gone"), Access(caller=caller))
        return url

    @staticmethod
    def _store(writer: Writer, data: bytes) -> Location:
        try:
            for start in range(0, len(data), MIB):
                writer.write(data[start : start + MIB])
            return returned(writer.commit(), Location, "commit")
        finally:
            writer.abort()

    def test_a_check_of_readiness_passes_and_leaves_nothing(
        self, store: Store, put: Put, caller: Caller, contents: Callable[[], set[object]]
    ) -> None:
        if not isinstance(store, ChecksReadiness):
            pytest.skip("the store does not check its readiness")
        put(b"data")
        before = contents()
        store.check_readiness(Access(caller=caller))
        assert contents() == before

    def test_is_not_ready_in_an_outage(
        self, outage: Condition, store: Store, caller: Caller, secrets: Sequence[str]
    ) -> None:
        if not isinstance(store, ChecksReadiness):
            pytest.skip("the store does not check its readiness")
        with outage(), pytest.raises(StoreUnavailable) as failure:
            store.check_readiness(Access(caller=caller))
        assert_fit_for_users(failure.value, secrets)

    def test_free_space_is_a_number_of_bytes_or_unknown(self, store: Store, caller: Caller) -> None:
        if not isinstance(store, TellsFreeSpace):
            pytest.skip("the store does not tell its free space")
        free = store.free_bytes(Access(caller=caller))
        assert free is None or (isinstance(free, int) and free >= 0)

    def test_is_writable(self, store: Store) -> None:
        assert isinstance(store, WritableStore)

    def test_an_image_id_is_that_of_the_write(self, store: WritableStore, _attempt: Write) -> None:
        location = self._store(store.create(_attempt), b"data")

        assert store.stat(location.url, _attempt).image_id in (_attempt.image_id, None)

    @pytest.mark.parametrize("size", [0, 1, 11 * MIB + 3])
    def test_takes_data_of_unknown_size(
        self, store: Store, _begin: Callable[..., Writer], caller: Caller, size: int
    ) -> None:
        location = self._store(_begin(), data := noise(size))

        assert drain(store.open(location.url, Read(caller=caller))) == data
        assert json.loads(json.dumps(dict(location.metadata))) == location.metadata

    @pytest.mark.parametrize(
        "data",
        [
            pytest.param(bytes(MIB + 5), id="only zeros"),
            pytest.param(b"a" + bytes(2 * MIB), id="zeros at the end"),
            pytest.param(bytes(MIB + 70_000) + b"z", id="zeros at the start"),
            pytest.param(b"\x1f\x8b\x08" + bytes(100), id="looks like gzip"),
        ],
    )
    def test_does_not_interpret_the_data(self, store: Store, put: Put, caller: Caller, data: bytes) -> None:
        assert drain(store.open(put(data), Read(caller=caller))) == data

    def test_does_not_keep_the_callers_buffer(
        self, store: Store, _begin: Callable[..., Writer], caller: Caller
    ) -> None:
        writer, buffer = _begin(), bytearray(1000)
        for letter in b"abc":
            buffer[:] = bytes([letter]) * 1000
            writer.write(memoryview(buffer))
        buffer[:] = bytes(1000)

        assert drain(store.open(writer.commit().url, Read(caller=caller))) == b"a" * 1000 + b"b" * 1000 + b"c" * 1000

    def test_a_writer_may_move_between_threads(
        self, store: Store, _begin: Callable[..., Writer], caller: Caller
    ) -> None:
        writer = _begin()
        with ThreadPoolExecutor(1) as other_thread:
            other_thread.submit(writer.write, b"data").result()

        assert drain(store.open(writer.commit().url, Read(caller=caller))) == b"data"

    def test_nothing_is_visible_before_the_commit(
        self, store: WritableStore, _begin: Callable[..., Writer], caller: Caller
    ) -> None:
        url = self._store(_begin(image_id := str(uuid.uuid4())), b"to learn the URL").url
        store.delete(url, Access(caller=caller))

        writer = _begin(image_id)
        writer.write(noise(2 * MIB))
        with pytest.raises(DataNotFound):
            store.stat(url, Access(caller=caller))
        writer.abort()

    def test_abort_leaves_nothing(self, _begin: Callable[..., Writer], contents: Callable[[], set[object]]) -> None:
        before, writer = contents(), _begin()
        for _ in range(12):
            writer.write(noise(MIB))
        writer.abort()
        writer.abort()

        assert contents() == before

    def test_delete_leaves_nothing(
        self, store: WritableStore, put: Put, caller: Caller, contents: Callable[[], set[object]]
    ) -> None:
        before = contents()
        store.delete(put(noise(MIB)), Access(caller=caller))

        assert contents() == before

    def test_an_image_can_be_stored_after_an_abort(
        self, store: Store, _begin: Callable[..., Writer], caller: Caller
    ) -> None:
        first = _begin(image_id := str(uuid.uuid4()))
        first.write(b"abandoned")
        first.abort()

        assert drain(store.open(self._store(_begin(image_id), b"kept").url, Read(caller=caller))) == b"kept"

    def test_abort_after_commit_keeps_the_data(
        self, store: Store, _begin: Callable[..., Writer], caller: Caller
    ) -> None:
        writer = _begin()
        writer.write(b"kept")
        location = writer.commit()
        writer.abort()

        assert drain(store.open(location.url, Read(caller=caller))) == b"kept"

    def test_abort_spares_another_attempt(self, store: Store, _begin: Callable[..., Writer], caller: Caller) -> None:
        image_id = str(uuid.uuid4())
        loser, winner = _begin(image_id), _begin(image_id)
        loser.write(b"lost")
        winner.write(b"won")
        loser.abort()

        assert drain(store.open(winner.commit().url, Read(caller=caller))) == b"won"

    def test_the_first_commit_wins(self, store: Store, _begin: Callable[..., Writer], caller: Caller) -> None:
        image_id = str(uuid.uuid4())
        loser, winner = _begin(image_id), _begin(image_id)
        location = self._store(winner, b"won")

        with pytest.raises(AlreadyStored):
            self._store(loser, b"lost")
        with pytest.raises(AlreadyStored):
            self._store(_begin(image_id), b"too late")
        assert drain(store.open(location.url, Read(caller=caller))) == b"won"

    def test_delete_spares_other_images(self, store: WritableStore, put: Put, caller: Caller) -> None:
        kept, deleted = put(b"kept"), put(b"deleted")
        store.delete(deleted, Access(caller=caller))

        assert drain(store.open(kept, Read(caller=caller))) == b"kept"

    def test_deleting_missing_data_says_so(self, store: WritableStore, missing_url: str, caller: Caller) -> None:
        with pytest.raises(DataNotFound):
            store.delete(missing_url, Access(caller=caller))

    def test_a_delete_with_a_fence_that_holds_leaves_nothing(
        self, store: WritableStore, put: Put, caller: Caller, contents: Callable[[], set[object]]
    ) -> None:
        before, request = contents(), Access(caller=caller, fence=Fence(confirm=lambda: None, seconds=600))
        store.delete(url := put(b"data"), request)

        assert contents() == before
        with pytest.raises(DataNotFound):
            store.delete(url, request)

    def test_a_fence_that_refuses_keeps_the_data(self, store: WritableStore, put: Put, caller: Caller) -> None:
        url, refusals = put(b"kept"), []

        def refuse() -> None:
            refusals.append(Conflict("The name is another worker's by now."))
            raise refusals[-1]

        with suppress(Conflict):
            store.delete(url, Access(caller=caller, fence=Fence(confirm=refuse, seconds=600)))
            assert not refusals, "delete hid the fence's error"
            pytest.skip("the store ignores the fence")
        assert drain(store.open(url, Read(caller=caller))) == b"kept"

    def test_writing_and_deleting_report_an_outage(
        self, outage: Condition, store: WritableStore, put: Put, caller: Caller, secrets: Sequence[str]
    ) -> None:
        url = put(b"data")
        calls: list[Callable[[], object]] = [lambda: put(b"more"), lambda: store.delete(url, Access(caller=caller))]
        if isinstance(store, Listable):
            calls += [
                lambda: list(store.entries(Access(caller=caller))),
                lambda: store.identity(url, Access(caller=caller)),
            ]
        with outage():
            for call in calls:
                with pytest.raises(StoreUnavailable) as failure:
                    call()
                assert_fit_for_users(failure.value, secrets)

    def test_a_full_backend_says_so(self, no_room: Condition, put: Put, secrets: Sequence[str]) -> None:
        with no_room(), pytest.raises(StoreFull) as failure:
            put(noise(MIB))
        assert_fit_for_users(failure.value, secrets)

    def test_data_in_use_is_kept(
        self, in_use: Callable[[str], AbstractContextManager[object]], store: WritableStore, put: Put, caller: Caller
    ) -> None:
        with in_use(url := put(b"kept")), pytest.raises(DataInUse):
            store.delete(url, Access(caller=caller))

        assert drain(store.open(url, Read(caller=caller))) == b"kept"

    def test_threads_can_share_the_store(self, store: Store, put: Put, caller: Caller) -> None:
        def round_trip(seed: int) -> bool:
            return drain(store.open(put(data := noise(300_000, seed)), Read(caller=caller))) == data

        with ThreadPoolExecutor(6) as pool:
            assert all(pool.map(round_trip, range(12)))

    @pytest.fixture
    def _recoverable(self, store: Store) -> Recoverable:
        if not isinstance(store, Recoverable):
            pytest.skip("the store does not clean up after dead workers")
        return store

    @pytest.fixture
    def _attempt(self, caller: Caller) -> Write:
        return Write(caller=caller, image_id=str(uuid.uuid4()), attempt_id=uuid.uuid4().hex)

    def test_abandon_discards_unfinished_data(
        self, store: WritableStore, _recoverable: Recoverable, _attempt: Write, contents: Callable[[], set[object]]
    ) -> None:
        before, writer = contents(), store.create(_attempt)
        writer.write(noise(12 * MIB))

        assert not _recoverable.abandon(_attempt)
        assert not _recoverable.abandon(_attempt)
        assert contents() == before
        writer.abort()

    def test_abandon_returns_what_the_attempt_committed_and_keeps_it(
        self, store: WritableStore, _recoverable: Recoverable, _attempt: Write, caller: Caller
    ) -> None:
        location = self._store(store.create(_attempt), b"kept")

        assert list(_recoverable.abandon(_attempt)) == [location]
        assert drain(store.open(location.url, Read(caller=caller))) == b"kept"

    def test_abandon_of_an_attempt_that_never_began_does_nothing(
        self, _recoverable: Recoverable, _attempt: Write
    ) -> None:
        assert not _recoverable.abandon(_attempt)

    def test_abandon_spares_other_images(
        self, store: Store, _recoverable: Recoverable, _attempt: Write, _begin: Callable[..., Writer], caller: Caller
    ) -> None:
        other = _begin()
        other.write(data := noise(12 * MIB))
        _recoverable.abandon(_attempt)

        assert drain(store.open(other.commit().url, Read(caller=caller))) == data

    @pytest.fixture
    def _listable(self, store: Store) -> Listable:
        if not isinstance(store, Listable):
            pytest.skip("the store does not list what it holds")
        return store

    def test_lists_and_finds_an_images_data_until_it_is_deleted(
        self, store: WritableStore, _listable: Listable, _attempt: Write, secrets: Sequence[str]
    ) -> None:
        location = self._store(store.create(_attempt), b"listed")

        (entry,) = (each for each in _listable.entries(_attempt) if each.image_id == _attempt.image_id)
        assert (entry.location, entry.size, entry.attempt) == (location, 6, None)
        assert entry.modified_at is None or entry.modified_at.tzinfo is not None
        assert not any(secret in entry.name for secret in secrets)
        assert list(_listable.find(_attempt.image_id, _attempt)) == [location]

        store.delete(location.url, _attempt)
        assert _attempt.image_id not in {each.image_id for each in _listable.entries(_attempt)}
        assert not _listable.find(_attempt.image_id, _attempt)

    def test_an_unfinished_attempt_is_listed_as_one_and_can_be_discarded(
        self, store: WritableStore, _listable: Listable, _attempt: Write, contents: Callable[[], set[object]]
    ) -> None:
        before, writer = contents(), store.create(_attempt)
        writer.write(noise(12 * MIB))

        assert not _listable.find(_attempt.image_id, _attempt)
        for entry in [each for each in _listable.entries(_attempt) if each.image_id == _attempt.image_id]:
            assert entry.location is None
            _listable.discard(entry, _attempt)
            _listable.discard(entry, _attempt)
        assert contents() == before
        writer.abort()

    def test_discard_spares_committed_data(self, store: WritableStore, _listable: Listable, _attempt: Write) -> None:
        location = self._store(store.create(_attempt), b"kept")
        _listable.discard(next(each for each in _listable.entries(_attempt) if each.location == location), _attempt)

        assert store.stat(location.url, _attempt).size == 4

    def test_an_identity_belongs_to_one_object(
        self, _listable: Listable, put: Put, missing_url: str, caller: Caller
    ) -> None:
        first, second, request = put(b"same"), put(b"same"), Access(caller=caller)

        assert _listable.identity(first, request) == _listable.identity(first, request)
        assert _listable.identity(first, request) != _listable.identity(second, request)
        with pytest.raises(DataNotFound):
            _listable.identity(missing_url, request)
