"""A series of measurements, which a plugin brings through the hook `metric_series`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

Labels = tuple[str, ...]  # a value for each of a series' labels, in their order


@dataclass(frozen=True)
class Series:
    """A metric, in Prometheus's terms. Its values are either recorded or read.

    `glance.monitor.record` adds to a counter or a gauge, and gives a histogram an observation. What is recorded is
    summed over a server's processes; a process that dies takes its share of a gauge with it. `from_zero` has the labels
    that are shown as 0 until then, so that a rule sees the first increase.

    A gauge with `read` has the values that `read(glance)` returns, by their labels. That is called for a scrape, on a
    thread of its own, and its answer is kept for a while.

    Each combination of labels costs memory for good, so never label by image, project or a user's text.
    """

    name: str
    help: str
    _: KW_ONLY
    kind: Literal["counter", "gauge", "histogram"]
    labels: Sequence[str] = ()
    from_zero: Sequence[Labels] = ()
    buckets: Sequence[float] = ()
    read: Callable[[Any], Mapping[Labels, float]] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.labels, str):
            raise ValueError(f"series {self.name}: labels must be a list of names")
        for name in (self.name, *self.labels):
            if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name == "le":
                raise ValueError(f"{name!r} cannot name a series or a label; use lower-case letters, digits and _")
        if self.kind not in ("counter", "gauge", "histogram"):
            raise ValueError(f"series {self.name}: kind must be counter, gauge or histogram, not {self.kind!r}")
        if self.name.endswith("_total") != (self.kind == "counter"):
            raise ValueError(f"series {self.name}: a counter's name ends in _total, and no other does")
        if bool(self.buckets) != (self.kind == "histogram") or list(self.buckets) != sorted(set(self.buckets)):
            raise ValueError(f"series {self.name}: a histogram needs rising buckets, and no other kind has any")
        if self.read is not None and (self.kind != "gauge" or not callable(self.read)):
            raise ValueError(f"series {self.name}: read must be a function, and only a gauge has one")
        if any(isinstance(each, str) or len(each) != len(self.labels) for each in self.from_zero):
            raise ValueError(f"series {self.name}: each item of from_zero is a tuple with a value for each label")
