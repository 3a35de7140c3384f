"""The commands that plugins bring to glance-manage, and the kit that tests them."""

import pytest

from glance_core import Glance
from glance_core.errors import Invalid
from glance_core.ports import Command
from glance_plugins.cli import manage
from glance_plugins.cli.commands import db, jobs, store
from glance_plugins.cli.testing import CommandContract, CommandResult, run_command

HEAD = """
from glance_core.ports import Command
def command(words, **more):
    return Command(words, **{"help": "say 100% of it", "run": lambda context, arguments: print("ran", words), **more})
"""
ENTRY_POINT = "[glance_core.commands]\nschema = sample_plugin:COMMANDS"  # a built-in entry point has this name too


class TestTheBuiltInCommands(CommandContract):
    @pytest.fixture
    def commands(self):
        return [*db.COMMANDS, *jobs.COMMANDS, *store.COMMANDS]


@pytest.fixture
def run(capsys, tmp_path):
    return lambda words: (manage.main(["--local", str(tmp_path), *words.split()]), *capsys.readouterr())


@pytest.mark.parametrize("words", ["report", "db report", "family list"])
def test_a_command_has_one_word_or_joins_a_family(install, run, capsys, words):
    install(f"{HEAD}print('imported')\nCOMMANDS = [command({words!r})]", ENTRY_POINT)

    assert run(words) == (0, f"ran {words}\n", "imported\n")
    assert run("db version") == (0, "The database is empty.\n", "")
    with pytest.raises(SystemExit, match="0"):
        run(" ".join([*words.split()[:-1], "--help"]))
    assert "say 100% of it" in capsys.readouterr().out


FAULTS = {
    "import fails": ("import absent_module", "No module named 'absent_module'"),
    "exits": ("raise SystemExit('no\\nlicence')", "SystemExit: no licence"),
    "no list": ("COMMANDS = command('a')", "must name a list of Command"),
    "no commands": ("COMMANDS = ['a']", "must name a list of Command"),
    "three words": ("COMMANDS = [command('a b c')]", "one or two words"),
    "wrong run": ("COMMANDS = [command('a', run=lambda context: 0)]", "a function of (context, arguments)"),
    "async run": ("async def run(c, a): pass\nCOMMANDS = [command('a', run=run)]", "would never run"),
    "same words": ("COMMANDS = [command('db version')]", "clashes with 'db version' of plugin schema"),
    "a family's word": ("COMMANDS = [command('db')]", "clashes with 'db "),
    "a command's word": ("COMMANDS = [command('plugins add')]", "clashes with 'plugins'"),
    "an older spelling": ("COMMANDS = [command('db_sync')]", "clashes with 'db_sync'"),
    "arguments fail": ("COMMANDS = [command('a', add_arguments=lambda parser: 1 / 0)]", "ZeroDivisionError"),
    "argument taken": ("COMMANDS = [command('a', add_arguments=lambda p: p.add_argument('config'))]", "would hide"),
}


@pytest.mark.parametrize(("source", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_plugin_is_one_line_and_the_built_in_commands_work(install, run, source, cause):
    install(HEAD + source, ENTRY_POINT)

    status, said, complaint = run("db version")

    assert (status, said, complaint.count("\n")) == (0, "The database is empty.\n", 1)
    assert cause in complaint


def test_the_list_of_plugins_blames_the_one_that_clashes(install, run):
    install(f"{HEAD}COMMANDS = [command('db sync'), command('fine')]", ENTRY_POINT.replace("schema", "a"))

    status, said, _ = run("plugins")

    (failed,) = (line for line in said.splitlines() if "FAILED" in line)
    assert (status, failed.split()[2]) == (1, "sample-plugin")
    assert run("fine")[:2] == (0, "ran fine\n")


def count(context, arguments):
    with Glance(context) as glance:
        if not (images := list(glance.as_admin().images.list())):
            raise Invalid("There is\nnothing.")
        print(arguments.command, len(images))
    return 3


def test_the_kit_runs_a_command_on_a_service_that_stays_open(glance_service):
    commands = [Command("count", help="count", run=count, add_arguments=lambda parser: parser.add_argument("command"))]

    refused = run_command(glance_service, "count", "images", commands=commands)
    glance_service.as_admin().images.create()

    assert refused == CommandResult(1, "", "glance-manage: There is nothing.\n")
    assert run_command(glance_service, "count", "images", commands=commands) == CommandResult(3, "images 1\n", "")
    assert run_command(glance_service, "count", commands=commands).status == 2


def test_the_contract_fails_a_clash_and_a_command_without_help(glance_service):
    with pytest.raises(AssertionError, match="clashes with 'db sync'"):
        CommandContract().test_each_command_is_well_formed_and_has_words_of_its_own(
            [Command("db sync", help="mine", run=count)]
        )
    with pytest.raises(AssertionError, match="gives no help"):
        CommandContract().test_each_command_explains_itself([Command("a", help="", run=count)], glance_service)
