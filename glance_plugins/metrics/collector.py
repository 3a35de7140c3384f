"""What a scrape gets: the sums of the ledger, and the values that are read from the database and the stores."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from glance_core import Glance, Probe, get_logger
from glance_core.errors import GlanceError, one_line
from glance_core.ports import Series
from glance_plugins.metrics.ledger import SUM, Ledger

LOG = get_logger(__name__)

WAIT_SECONDS = 5  # Prometheus gives a scrape 10
UNREADABLE = Series(
    "glance_series_unreadable",
    "1 if the series is missing from this scrape, because reading it failed or took too long.",
    kind="gauge",
    labels=["series"],
)

Labels = tuple[str, ...]
Counts = Mapping[Labels, Mapping[int, float]]  # by labels, and then by bucket


class Collector:
    """A collector for prometheus-client. A series that cannot be read is left out, and fails no scrape."""

    def __init__(self, glance: Glance, series: Sequence[Series], ledger: Ledger, cache_seconds: float) -> None:
        self._series, self._ledger = series, ledger
        self._probes = {
            each.name: Probe(partial(_read, each, glance), keep_seconds=cache_seconds, wait_seconds=WAIT_SECONDS)
            for each in series
            if each.read
        }

    def collect(self) -> Iterator[Metric]:
        answers = {name: probe.start() for name, probe in self._probes.items()}
        counts: dict[str, dict[Labels, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
        for key, total in self._ledger.totals().items():
            counts[key.name][key.labels][key.bucket] = total
        for name, answer in answers.items():
            values = _values_or_none(name, answer)
            counts[name] = {labels: {SUM: value} for labels, value in (values or {}).items()}
            counts[UNREADABLE.name][name,][SUM] = values is None
        for each in (*self._series, UNREADABLE):
            yield _family(each, counts[each.name])


def _read(series: Series, glance: Glance) -> dict[Labels, float]:
    assert series.read is not None
    values = series.read(glance)
    if not all(isinstance(labels, tuple) and len(labels) == len(series.labels) for labels in values):
        raise TypeError("each key must be a tuple with a value for each label")
    return {tuple(map(str, labels)): float(value) for labels, value in values.items()}


def _values_or_none(name: str, answer: Callable[[], dict[Labels, float]]) -> dict[Labels, float] | None:
    try:
        return answer()
    except GlanceError as error:
        LOG.warning("The series %s cannot be read: %s", name, one_line(error))
    except Exception:
        LOG.exception("The series %s cannot be read", name)
    return None


def _family(series: Series, counts: Counts) -> Metric:
    zeros = [] if series.read else series.from_zero if series.labels else [()]
    rows = sorted({**{tuple(labels): {} for labels in zeros}, **counts}.items())
    if series.kind == "histogram":
        histogram = HistogramMetricFamily(series.name, series.help, labels=series.labels)
        bounds = [*map(floatToGoString, series.buckets), "+Inf"]
        for labels, buckets in rows:
            reached = itertools.accumulate(buckets.get(index, 0) for index in range(len(bounds)))
            histogram.add_metric(labels, list(zip(bounds, reached, strict=True)), buckets.get(SUM, 0))
        return histogram
    kind = CounterMetricFamily if series.kind == "counter" else GaugeMetricFamily
    family = kind(series.name, series.help, labels=series.labels)
    for labels, buckets in rows:
        family.add_metric(labels, buckets.get(SUM, 0))
    return family
