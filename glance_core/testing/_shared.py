"""What the suites have in common."""

import random
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import is_dataclass
from threading import Barrier
from typing import TypeVar

import pytest

from glance_core.model.caller import Caller
from glance_core.ports import Stream
from glance_core.runtime.plugin_checks import members

MIB = 1 << 20
THREADS = 4

Result = TypeVar("Result")


class Contract:
    @pytest.fixture
    def caller(self) -> Caller:
        """The caller of every request. Override this if the backend needs a real token."""
        return Caller(project_id="contract", user_id="contract", roles={"member", "reader"})

    @pytest.fixture
    def secrets(self) -> Sequence[str]:
        """The passwords and keys in use, which nothing that users see may hold. Override this to have that checked."""
        return ()


def returned(value: Result, kind: type, method: str) -> Result:
    """Assert that what a method returned is an instance of the dataclass, or has the Protocol's members."""
    fault = f"`{method}` returned an object of type {type(value).__name__}, which is no {kind.__name__}"
    if is_dataclass(kind):
        assert issubclass(type(value), kind), fault
    else:
        lacking = [name for name in members(kind) if not hasattr(value, name)]
        assert not lacking, f"{fault}: it lacks {', '.join(lacking)}"
    return value


def noise(size: int, seed: int = 1) -> bytes:
    return random.Random(seed).randbytes(size)


def drain(stream: Stream, step: int = MIB) -> bytes:
    pieces = []
    with closing(stream):
        while piece := stream.read(step):
            assert len(piece) <= step, "read returned more than was asked for"
            pieces.append(piece)
    return b"".join(pieces)


def at_once(work: Callable[[int], Result]) -> list[Result]:
    """Run `work(0)`, `work(1)`... on threads that start together."""
    start = Barrier(THREADS)

    def run(number: int) -> Result:
        start.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def assert_fit_for_users(error: BaseException, secrets: Sequence[str]) -> None:
    assert str(error).strip(), "the error does not say why"
    text = "".join(traceback.format_exception_only(error))
    assert not any(secret in text for secret in secrets), "the error holds a secret"
