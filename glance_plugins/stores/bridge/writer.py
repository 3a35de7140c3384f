"""Writing through a driver: its `add` runs on a thread of its own, and reads what is written here."""

import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING, NoReturn

from glance_core import Location
from glance_core.errors import StoreUnavailable
from glance_core.ports import Write
from glance_plugins.stores.bridge.pipe import Pipe

if TYPE_CHECKING:
    from glance_plugins.stores.bridge.adapters.base import Adapter

WRITING = "write the data"


class BridgeWriter:
    def __init__(self, adapter: "Adapter", request: Write) -> None:
        self._adapter, self._request, self._pipe = adapter, request, Pipe()
        self._added: Future[tuple[Location, int]] = Future()
        self._size, self._has_ended = 0, False
        self._ending = threading.Lock()  # recovery may abort from another thread
        with adapter.failures(WRITING, may_be_missing=False):
            adapter.refuse_duplicate(request)
        threading.Thread(target=self._run_driver, name="glance_store", daemon=True).start()
        try:
            if not self._pipe.wait_for_reader():
                self._report_early_end()
            with adapter.failures(WRITING, may_be_missing=False):
                adapter.protect(request)
        except BaseException:
            self.abort()
            raise

    def write(self, chunk: bytes | memoryview, /) -> None:
        self._size += len(chunk)
        if not self._pipe.write(chunk):
            self._report_early_end()

    def commit(self) -> Location:
        with self._ending, self._adapter.failures(WRITING, may_be_missing=False):
            if self._has_ended:
                self._report_early_end()
            self._adapter.refuse_duplicate(self._request)
            self._pipe.finish()
            location, size = self._added.result()
            if size != self._size:
                raise StoreUnavailable(f"The store's driver took {size} of {self._size} bytes.")
            location = self._adapter.publish(self._request, location)
            self._has_ended = True
            return location

    def abort(self) -> None:
        with self._ending, self._adapter.failures("remove unfinished data"):
            if self._has_ended:
                return
            self._has_ended = True
            self._pipe.break_off(self._adapter.interruption(self._request))
            added = None if self._added.exception() else self._added.result()[0]
            self._adapter.discard(self._request, added)

    def _run_driver(self) -> None:
        try:
            self._added.set_result(self._adapter.add(self._request, self._pipe))
        except BaseException as error:
            self._added.set_exception(error)
        finally:
            self._pipe.reader_left()

    def _report_early_end(self) -> NoReturn:
        if self._has_ended:
            raise StoreUnavailable("This attempt to store the data was given up.")
        with self._adapter.failures(WRITING, may_be_missing=False):
            self._added.result()
        raise StoreUnavailable("The store's driver stopped before the end of the data.")
