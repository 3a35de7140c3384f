import json

import pytest

from glance_plugins.cli import manage


@pytest.fixture
def store_command(tmp_path, capsys, monkeypatch):
    """Run `glance-manage store ... --json` on the service in tmp_path; return the status and the findings in brief."""
    monkeypatch.setenv("OS_REPAIR__GRACE_SECONDS", "0")

    def run(*words):
        capsys.readouterr()
        status = manage.main(["--config-dir", str(tmp_path / "etc"), "store", *words, "--json"])
        run.out, run.err = capsys.readouterr()
        run.report = json.loads(run.out)
        return status, sorted((each["kind"], each["store"], each["outcome"]) for each in run.report["findings"])

    return run
