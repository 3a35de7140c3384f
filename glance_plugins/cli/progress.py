"""Progress bars on stderr, if that is a terminal."""

import sys

from tqdm import tqdm

from glance_core import Meter


class Bars(Meter):
    def __init__(self) -> None:
        hidden = not sys.stderr.isatty()
        self._items = tqdm(unit="", leave=False, disable=hidden, dynamic_ncols=True)
        self._bytes = tqdm(desc="read", unit="B", unit_scale=True, leave=False, disable=hidden, dynamic_ncols=True)

    def begin(self, stage: str, total: int | None) -> None:
        self._items.set_description_str(stage, refresh=False)
        self._items.reset(total or 0)

    def step(self) -> None:
        self._items.update()

    def read(self, count: int) -> None:
        self._bytes.update(count)

    def print(self, line: str) -> None:
        with tqdm.external_write_mode():
            print(line, flush=True)

    def close(self) -> None:
        self._bytes.close()
        self._items.close()
