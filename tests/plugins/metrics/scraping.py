"""Reading a server's metrics."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.client import Client
from tests.support.processes import free_port


class Metrics:
    """A port for the metrics, with the config that turns them on."""

    def __init__(self, folder, **options):
        self.port, self.folder = free_port(), folder / "counters"
        self.config = {"metrics": {"bind_port": self.port, "counters_dir": self.folder, "cache_seconds": 0, **options}}

    def text(self):
        answer = Client(self.port, {}).get("/metrics")
        assert answer.status == 200
        return answer.text

    def samples(self):
        return [sample for family in text_string_to_metric_families(self.text()) for sample in family.samples]

    def __call__(self, name, **labels):
        """The sum of the samples that have these labels; None if there is none."""
        found = [each.value for each in self.samples() if each.name == name and labels.items() <= each.labels.items()]
        return sum(found) if found else None
