"""`glance-manage jobs`."""

import json
from datetime import datetime

import pytest

from glance_core.errors import Unavailable
from glance_core.ports import Periodic, hookimpl
from glance_plugins.cli.testing import CommandResult, run_command


@pytest.fixture
def with_job(make_glance_service):
    def with_job(run):
        class Nightly:
            @hookimpl
            def periodic_jobs(self):
                return [Periodic("nightly", every=86400, run=run)]

        return make_glance_service(hooks={"nightly": lambda context: Nightly()})

    return with_job


def row(glance):
    (line,) = (each for each in run_command(glance, "jobs", "list").out.splitlines() if each.startswith("nightly"))
    return " ".join(line.split())


def raising(error):
    def run(glance, checkpoint):
        raise error

    return run


def test_a_run_does_the_work_and_is_listed(with_job):
    glance = with_job(lambda glance, checkpoint: glance.as_admin().images.create(name="made"))
    assert row(glance) == "nightly cluster 1 d never - -"

    assert run_command(glance, "jobs", "run", "nightly") == CommandResult(0, "", "")

    listed = {each["name"]: each for each in json.loads(run_command(glance, "jobs", "list", "--json").out)["jobs"]}
    job = listed["nightly"]
    assert (job["scope"], job["every"], job["error"]) == ("cluster", 86400, None)
    assert row(glance).endswith(f"{datetime.fromisoformat(job['started_at']):%H:%M:%S} UTC {job['host']} ok")
    assert [image.name for image in glance.as_admin().images.list()] == ["made"]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        pytest.param(Unavailable("The mirror is down."), "The mirror is down.", id="expected"),
        pytest.param(KeyError("s3cret"), "unexpected KeyError", id="unexpected"),
        pytest.param(SystemExit(0), "unexpected SystemExit", id="exit"),
    ],
)
def test_a_failure_is_one_line_and_is_listed(with_job, error, cause):
    glance = with_job(raising(error))

    result = run_command(glance, "jobs", "run", "nightly")

    assert (result.status, result.err.count("\n"), cause in result.err, "s3cret" in result.err) == (1, 1, True, False)
    assert cause in row(glance).partition("FAILED: ")[2]


def test_debug_shows_the_traceback(with_job):
    result = run_command(with_job(raising(KeyError("key"))), "--debug", "jobs", "run", "nightly")

    assert (result.status, "Traceback" in result.err) == (1, True)


def test_an_unknown_name_gets_a_suggestion(with_job):
    result = run_command(with_job(raising(KeyError())), "jobs", "run", "nigthly")

    assert (result.status, result.err.count("\n"), "did you mean 'nightly'" in result.err) == (1, 1, True)


def test_a_job_that_runs_elsewhere_is_refused(with_job):
    seen = []
    glance = with_job(lambda glance, _: seen.extend([run_command(glance, "jobs", "run", "nightly"), row(glance)]))

    glance.jobs.run("nightly")

    assert seen[0] == CommandResult(1, "", "glance-manage: Job nightly is running already.\n")
    assert seen[1].endswith(" running")
