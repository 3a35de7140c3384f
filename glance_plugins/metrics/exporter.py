"""One server's metrics: its series, the counts that its workers share, and its port."""

import bisect
import math
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

from glance_core import Glance, PluginContext
from glance_plugins.metrics.collector import Collector
from glance_plugins.metrics.ledger import SUM, Key, Ledger
from glance_plugins.metrics.port import Port


class Exporter:
    def __init__(self, context: PluginContext, options: SimpleNamespace, section: str) -> None:
        glance = context.shared(Glance)
        self._series = {each.name: each for each in glance.monitor.series()}
        host, port = options.bind_host, options.bind_port
        folder = options.counters_dir or Path(tempfile.gettempdir(), f"glance-metrics-{os.geteuid()}-{host}-{port}")
        with ExitStack() as opened:
            try:
                self._ledger = Ledger(Path(folder).absolute())
            except OSError as error:
                raise context.bad_option("counters_dir", f"cannot use {folder}: {error.strerror}", section) from None
            opened.callback(self._ledger.close)
            collector = Collector(glance, list(self._series.values()), self._ledger, options.cache_seconds)
            try:
                self._port = Port(host, port, collector)
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                raise context.bad_option(
                    "bind_port", f"cannot listen on {host} port {port}: {cause}", section
                ) from None
            opened.callback(self._port.close)
            self.close = opened.pop_all().close

    def serve(self) -> None:
        """Have this process answer scrapes. Cheap to repeat."""
        self._port.serve()

    def record(self, name: str, labels: tuple[str, ...], value: float) -> None:
        series = self._series.get(name)
        if series is None or series.read:
            raise ValueError(f"{name} is no series that a plugin's metric_series returned, or it is one with `read`")
        if len(labels) != len(series.labels) or not all(isinstance(each, str) for each in labels):
            raise ValueError(f"{name} takes a string for each of its labels: {', '.join(series.labels) or 'none'}")
        if not math.isfinite(value) or (value < 0 and series.kind == "counter"):
            raise ValueError(f"{name} cannot take the value {value}")
        self._ledger.add(Key(name, labels, SUM, series.kind == "gauge"), value)
        if series.buckets:
            self._ledger.add(Key(name, labels, bisect.bisect_left(series.buckets, value), False), 1)
