"""`glance-manage cache prune`, `cache clean` and `cache prefetch`. They print nothing, since cron runs them."""

import os
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from glance_core import Glance, PluginContext, get_logger
from glance_core.errors import Invalid
from glance_core.ports import Command
from glance_plugins.cache.cache import Cache
from glance_plugins.cache.folder import CacheFolder, unusable
from glance_plugins.cache.keeper import Keeper
from glance_plugins.cache.options import OPTS

LOG = get_logger(__name__)


def prune(context: PluginContext, cache: Cache) -> None:
    sizes = cache.prune()
    LOG.info("Pruned %d image(s) of %d bytes from the cache", len(sizes), sum(sizes))


def clean(context: PluginContext, cache: Cache) -> None:
    cache.clean()
    LOG.info("Cleaned the cache")


def prefetch(context: PluginContext, cache: Cache) -> None:
    if cache.folder.queue.folder.stat().st_uid != os.geteuid():
        raise Invalid("run this as the server's user, who could not read the files otherwise")
    if queued := cache.folder.queue.contents():
        with Glance(context) as glance:
            Keeper(cache, glance).fetch_all(queued, checkpoint=lambda: None)


def _command(words: str, help: str, work: Callable[[PluginContext, Cache], None]) -> Command:
    """Make a command that opens the cache alone, so that it runs where the stores are not mounted."""

    def run(context: PluginContext, arguments: Namespace) -> None:
        options = context.options(OPTS)
        if not options.image_cache_dir:
            raise context.bad_option("image_cache_dir", "is not set, so there is no cache")
        try:
            CacheFolder(Path(options.image_cache_dir)).queue.folder.stat()
        except FileNotFoundError:
            # Folders that root's cron job made would keep the server out.
            LOG.info("No server has used %s yet", options.image_cache_dir)
            return
        except OSError as error:
            raise unusable(error) from error
        try:
            work(context, Cache(context, options))
        except OSError as error:
            raise unusable(error) from error

    return Command(words, help=help, run=run)


COMMANDS = [
    _command("cache prune", "remove the least recently used images until the rest fit", prune),
    _command("cache clean", "remove invalid and stalled files from the cache", clean),
    _command("cache prefetch", "fetch the queued images into the cache", prefetch),
]
