"""glance-cache-pruner, -cleaner and -prefetcher: the `cache` commands of glance-manage, under Glance's names."""

from collections.abc import Callable, Sequence
from contextlib import closing

from glance_plugins.cli.commands.installed import installed_commands
from glance_plugins.cli.common import new_parser, open_context, reporting_errors


def _program(name: str, words: str) -> Callable[..., int]:
    @reporting_errors(name)
    def main(argv: Sequence[str] | None) -> int:
        command = next(each for each in installed_commands().commands if each.words == words)
        parser = new_parser(name, f"The same as `glance-manage {words}`: {command.help}.")
        arguments = parser.parse_args(argv)
        with closing(open_context(parser, arguments, config_name="glance-cache")) as context:
            return command.run(context, arguments) or 0

    return main


pruner = _program("glance-cache-pruner", "cache prune")
cleaner = _program("glance-cache-cleaner", "cache clean")
prefetcher = _program("glance-cache-prefetcher", "cache prefetch")
