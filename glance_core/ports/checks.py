"""The `glance_core.upgrade_checks` port, behind `glance-status`. Private, for the built-in plugins."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, Literal, Self, TypeVar

Context = TypeVar("Context")


@dataclass(frozen=True)
class Remark:
    level: Literal["success", "warning", "failure"]
    text: str

    @classmethod
    def note(cls, text: str) -> Self:
        return cls("success", text)

    @classmethod
    def warning(cls, text: str) -> Self:
        """Say that the service will run, but that something will not be as it was."""
        return cls("warning", text)

    @classmethod
    def failure(cls, text: str) -> Self:
        """Say that the switch is not safe."""
        return cls("failure", text)


@dataclass(frozen=True, kw_only=True)
class Check(Generic[Context]):
    """One row of the report. `run` changes nothing, and a `GlanceError` from it is a failure."""

    name: str
    run: Callable[[Context], Iterable[Remark]]
