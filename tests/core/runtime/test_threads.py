"""PerProcess."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from glance_core import PerProcess


def test_threads_share_one_value_until_it_is_popped():
    held = PerProcess(lambda: time.sleep(0.05) or object())
    assert held.pop() is None

    with ThreadPoolExecutor(4) as pool:
        [value] = set(pool.map(lambda _: held.get(), range(4)))

    assert held.pop() is value
    assert held.get() is not value


def test_a_factory_that_failed_is_tried_again():
    held = PerProcess(mock.Mock(side_effect=[OSError, "connected"]))

    with pytest.raises(OSError):  # noqa: PT011
        held.get()
    assert held.get() == "connected"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("parent_is_done", [True, False], ids=["after the parent", "while the parent makes its own"])
def test_a_child_makes_its_own(parent_is_done):
    parent, began, go_on = os.getpid(), threading.Event(), threading.Event()

    def own_pid():
        if os.getpid() == parent:
            began.set()
            go_on.wait(10)
        return os.getpid()

    held = PerProcess(own_pid)
    (maker := threading.Thread(target=held.get)).start()
    began.wait(10)
    if parent_is_done:
        go_on.set()
        maker.join()
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(held.get() != os.getpid()), daemon=True)
    child.start()
    child.join(5)
    go_on.set()

    assert (child.exitcode, held.get()) == (0, parent)
