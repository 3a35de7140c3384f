"""glance-scrubber: remove the data that delayed delete has kept, or restore its image."""

import signal
import threading
from collections.abc import Sequence

from oslo_config import cfg

from glance_core import Glance, get_logger
from glance_core.errors import Unavailable, one_line
from glance_plugins.cli.common import new_parser, open_context, reporting_errors

LOG = get_logger(__name__)

OPTS = [
    cfg.BoolOpt("daemon", default=False, help="glance-scrubber keeps running, as with --daemon."),
    cfg.IntOpt("wakeup_time", default=300, min=0, help="Seconds between the passes of glance-scrubber's daemon."),
]


@reporting_errors("glance-scrubber")
def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("glance-scrubber", "Remove the data of deleted images.")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("-D", "--daemon", action="store_true", default=None, help="repeat every wakeup_time seconds")
    mode.add_argument("--nodaemon", dest="daemon", action="store_false", help="run once, whatever the config says")
    mode.add_argument("--restore", metavar="IMAGE_ID", help="make a pending_delete image active again")
    arguments = parser.parse_args(argv)
    with Glance(open_context(parser, arguments)) as glance:
        options = glance.context.options(OPTS)
        if arguments.restore is not None:
            print(f"Image {glance.as_admin().scrubber.restore(arguments.restore).id} is active again.")
            return 0
        if options.daemon if arguments.daemon is None else arguments.daemon:
            _repeat(glance, options.wakeup_time)
            return 0
        return _scrub(glance)


def _scrub(glance: Glance) -> int:
    outcome = glance.as_admin().scrubber.run()
    print(f"Scrubbed {outcome.removed} image(s); {outcome.failed} failed.", flush=True)
    return 1 if outcome.failed else 0


def _repeat(glance: Glance, seconds: int) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    while not stop.is_set():
        try:
            _scrub(glance)
        except Unavailable as error:
            LOG.error("This pass failed: %s", one_line(error))
        stop.wait(max(seconds, 1))
