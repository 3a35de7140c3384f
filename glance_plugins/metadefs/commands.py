"""`glance-manage db load_metadefs`, `db export_metadefs` and `db unload_metadefs`."""

import os
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from oslo_config import cfg
from oslo_utils.strutils import bool_from_string

from glance_core import PluginContext
from glance_core.errors import Invalid
from glance_core.ports import Command
from glance_core.ports.commands import PositionalFlag
from glance_plugins.metadefs import files, transfer
from glance_plugins.metadefs.storage import MetadefStorage
from glance_plugins.metadefs.transfer import IfPresent

STANDARD_FOLDER = "/etc/glance/metadefs/"
BUNDLED_FOLDER = Path(__file__).with_name("defaults")

OPTS = [
    cfg.StrOpt(
        "metadata_source_path",
        default=STANDARD_FOLDER,
        help="Folder that glance-manage loads definition files from and exports them to, unless given another.",
    ),
]


def load(context: PluginContext, arguments: Namespace) -> None:
    if_present = _if_present(arguments)
    path = _path(context, arguments)
    # Deployment tools name the folder that Glance's package installs, below whatever prefix.
    if (path == Path(STANDARD_FOLDER) or path.match("etc/glance/metadefs")) and not os.path.lexists(path):
        print(f"There is no {path}; loading the bundled definitions")
        path = BUNDLED_FOLDER
    documents = files.read_all(context, path)
    for file, outcome in transfer.load(_storage(context), documents, if_present).items():
        print(f"{documents[file]['namespace']!a} from {file.name!a}: {outcome}")


def export(context: PluginContext, arguments: Namespace) -> None:
    folder = _path(context, arguments)
    written = files.write_all(context, folder, transfer.export(_storage(context)))
    print(f"Exported {len(written)} namespace(s) to {folder}")


def unload(context: PluginContext, arguments: Namespace) -> None:
    print(f"Removed {transfer.unload(_storage(context))} namespace(s)")


def _if_present(arguments: Namespace) -> IfPresent:
    if arguments.prefer_new and arguments.overwrite:
        raise Invalid("give --prefer_new or --overwrite, not both")
    if not arguments.merge:
        if arguments.prefer_new or arguments.overwrite:
            raise Invalid("--prefer_new and --overwrite need --merge")
        return IfPresent.SKIP
    if arguments.overwrite:
        return IfPresent.OVERWRITE
    return IfPresent.PREFER_NEW if arguments.prefer_new else IfPresent.KEEP_OLD


def _path(context: PluginContext, arguments: Namespace) -> Path:
    return Path(arguments.path or context.options(OPTS).metadata_source_path or STANDARD_FOLDER)


def _storage(context: PluginContext) -> MetadefStorage:
    storage = context.shared(MetadefStorage)
    storage.database.wait_until_reachable()
    return storage


def _add_path(text: str, parser: ArgumentParser) -> None:
    parser.add_argument("--path", help=f"{text} (default: the option metadata_source_path)")
    parser.add_argument("path", nargs="?", action=PositionalFlag)


def _truth(word: str) -> bool:
    return bool_from_string(word, strict=True)


def _add_load_arguments(parser: ArgumentParser) -> None:
    _add_path("a definition file, or a folder of them", parser)
    for flag, text in (
        ("--merge", "add what a namespace lacks, rather than skip one that exists"),
        ("--prefer_new", "with --merge: also replace its settings, and entries of the same name"),
        ("--overwrite", "with --merge: delete the namespace first"),
    ):
        parser.add_argument(flag, action="store_true", help=text)
        parser.add_argument(flag[2:], nargs="?", type=_truth, action=PositionalFlag)


COMMANDS = [
    Command(
        words="db load_metadefs",
        help="load metadata definitions from JSON files, all of them or none",
        run=load,
        add_arguments=_add_load_arguments,
    ),
    Command(
        words="db export_metadefs",
        help="write each namespace of metadata definitions to a JSON file",
        run=export,
        add_arguments=partial(_add_path, "the folder to write to"),
    ),
    Command(words="db unload_metadefs", help="delete all metadata definitions, protected ones too", run=unload),
]
