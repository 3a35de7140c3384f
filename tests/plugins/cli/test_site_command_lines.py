"""The command lines that deployment tools run, and oslo.log's flags and options."""

import json
import subprocess
from importlib import metadata

import pytest

from glance_plugins.cli import cache, manage, scrubber
from glance_plugins.cli.status import main as status
from tests.support.config import sync, write_config
from tests.support.programs import need

TO_STDOUT = """
[loggers]
keys = root
[handlers]
keys = out
[formatters]
keys =
[logger_root]
level = DEBUG
handlers = out
[handler_out]
class = StreamHandler
args = (sys.stdout,)
"""


def run(program, *words):
    return subprocess.run([need(program), *words], capture_output=True, text=True)


def test_the_commands_of_deployment_tools_succeed_in_turn(tmp_path, capsys):
    etc = write_config(tmp_path)
    lines = [
        "db sync glance",
        "db_sync",
        "db_load_metadefs",
        f"db_load_metadefs {tmp_path}/venv/etc/glance/metadefs",
        f"db_load_metadefs {tmp_path}/venv/etc/glance/metadefs/ true true false",
        *("db expand", "db migrate", "db contract", "db check", "db purge 30", "db purge_images_table 30 100"),
        "--nodebug --nouse-syslog --nouse-journal --nouse-json db version",
    ]

    assert {line: manage.main(["--config-dir", str(etc), *line.split()]) for line in lines} == dict.fromkeys(lines, 0)
    assert manage.main(["--config-dir", str(etc), "db_load_metadefs", f"{tmp_path}/mistyped"]) == 1


@pytest.mark.parametrize(
    "main", [manage.main, scrubber.main, status.main, cache.pruner, cache.cleaner, cache.prefetcher]
)
def test_each_program_prints_its_version(main, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])

    assert capsys.readouterr().out == f"{metadata.version('glance-core')}\n"


@pytest.mark.slow
def test_the_log_goes_where_the_config_says_unless_a_flag_differs(tmp_path):
    sync(etc := write_config(tmp_path, {"DEFAULT": {"log_dir": tmp_path, "image_cache_dir": tmp_path / "cache"}}))

    by_config = run("glance-cache-pruner", "--config-dir", etc)
    by_flag = run("glance-cache-cleaner", "--config-dir", etc, "--logfile", "$other.log", "--use-json")

    assert [(each.returncode, each.stdout, each.stderr) for each in (by_config, by_flag)] == [(0, "", "")] * 2
    assert "INFO glance.plugins.cache" in (tmp_path / "glance-cache-pruner.log").read_text()
    assert "No server has used" in json.loads((tmp_path / "$other.log").read_text())["message"]


@pytest.mark.slow
def test_a_logging_config_cannot_mix_lines_into_the_results(tmp_path):
    sync(etc := write_config(tmp_path, {"DEFAULT": {"log_config_append": tmp_path / "logging.ini"}}))
    (tmp_path / "logging.ini").write_text(TO_STDOUT)

    done = run("glance-status", "--config-dir", etc, "upgrade", "check", "--json")

    assert json.loads(done.stdout)["checks"]
    assert done.stderr


@pytest.mark.slow
def test_a_log_that_cannot_be_opened_does_not_stop_the_work(tmp_path):
    etc = write_config(tmp_path, {"DEFAULT": {"log_file": tmp_path / "absent" / "api.log"}})

    done = run("glance-manage", "--config-dir", etc, "db_sync")

    assert (done.returncode, done.stderr.count("\n")) == (0, 1)
    assert "[DEFAULT] log_file" in done.stderr
