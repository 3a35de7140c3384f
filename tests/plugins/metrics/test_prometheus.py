"""The shipped rules and dashboard, with the real Prometheus."""

import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from glance_core import Glance
from glance_plugins.families import Families
from tests.plugins.metrics.scraping import Metrics
from tests.support.client import Client, until
from tests.support.config import sync
from tests.support.origin import LOOPBACK_ALLOWED
from tests.support.processes import Daemon, free_port
from tests.support.programs import ROOT, need
from tests.support.servers import Server

ALERTS, DASHBOARD = ROOT / "deploy/monitoring/alerts.yaml", ROOT / "deploy/monitoring/dashboard.json"
CASES = Path(__file__).with_name("alert_cases.yaml")
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


def promtool(*arguments, **options):
    done = subprocess.run([need("promtool"), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.programs
def test_each_alert_fires_and_keeps_quiet_when_it_should():
    promtool("check", "rules", "--lint-fatal", ALERTS)
    promtool("test", "rules", CASES)

    cases = [case for test in yaml.safe_load(CASES.read_text())["tests"] for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if case.get("exp_alerts")} == {rule["alert"] for rule in RULES}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server with every feature that has a series, and the Prometheus that scrapes it."""
    folder, port, program = tmp_path_factory.mktemp("site"), free_port(), need("prometheus")
    metrics = Metrics(folder)
    features = {
        "DEFAULT": {"image_cache_dir": folder / "cache"},
        "oslo_messaging_notifications": {"driver": "log", "transport_url": "fake://"},
        **LOOPBACK_ALLOWED,
    }
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "glance", "static_configs": [{"targets": [f"127.0.0.1:{metrics.port}"]}]}],
    }
    (folder / "prometheus.yaml").write_text(json.dumps(config))

    def ask(path, **query):
        answer = Client(port, {}).get(f"/api/v1/{path}?{urlencode(query)}")
        assert answer.status == 200, answer.text
        return answer.json["data"]

    def is_ready():
        with suppress(OSError):
            return Client(port, {}).get("/-/ready").status == 200

    command = [
        program,
        "--config.file=prometheus.yaml",
        "--storage.tsdb.path=tsdb",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    prometheus = Daemon(command, folder / "prometheus.log", is_ready, cwd=folder)
    try:
        server = Server(folder, metrics.config | features, workers=2)
        sync(server.etc)
        with Glance.from_config(server.etc) as glance:  # first, since a scrape's answer is kept
            source = {"type": "checksums", "url": f"{server.url}/no-such-list", "file": "disk"}
            Families(glance, glance.as_admin()).set("debian", source=source)
        with server:
            server.client.download(image := server.client.uploaded(b"data"))
            server.client.show(image)
            until(lambda: ask("query", query="rate(glance_http_requests_total[1m])")["result"], 60)
            yield ask, metrics
    finally:
        prometheus.stop()


@pytest.mark.servers
def test_prometheus_scrapes_it_and_runs_the_rules(site):
    ask, metrics = site

    promtool("check", "metrics", input=metrics.text())
    assert [each["value"][1] for each in ask("query", query='glance_images{status="active"}')["result"]] == ["1"]
    until(lambda: {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"})


@pytest.mark.servers
def test_every_panel_has_data(site):
    ask, _ = site
    queries = [target["expr"] for panel in json.loads(DASHBOARD.read_text())["panels"] for target in panel["targets"]]

    filled = (each.replace("$job", "glance").replace("$__rate_interval", "1m") for each in queries)
    assert [each for each in filled if not ask("query", query=each)["result"]] == []


@pytest.mark.servers
def test_every_series_and_label_that_is_named_exists_and_each_series_is_in_the_manual(site):
    ask, metrics = site
    named = set(re.findall(r"glance_\w+", ALERTS.read_text() + DASHBOARD.read_text()))
    assert named - set(ask("label/__name__/values")) == set()
    for rule in RULES:
        present = [ask("series", **{"match[]": name}) for name in re.findall(r"\b(?:glance_\w+|up)\b", rule["expr"])]
        labels = {label for found in present for series in found for label in series}
        used = re.findall(r'(\w+)(?:=|=~|!~)"', rule["expr"]) + re.findall(r"labels\.(\w+)", str(rule["annotations"]))
        assert set(used) <= labels, rule["alert"]

    manual = (ROOT / "docs/monitoring.md").read_text()
    offered = [*re.findall(r"# TYPE (\w+)", metrics.text()), *(rule["alert"] for rule in RULES)]
    assert [name for name in offered if f"`{name}`" not in manual] == []
