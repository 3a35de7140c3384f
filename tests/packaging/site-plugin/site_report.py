"""A command: glance-manage expired names the images that are past their date, and which of them are held."""

from site_expiry import expired
from site_hold import HOLD

from glance_core import Glance
from glance_core.errors import Conflict
from glance_core.ports import Command


def add_arguments(parser):
    parser.add_argument("--check", action="store_true", help="fail if there are any")


def report(context, arguments):
    with Glance(context) as glance:
        images = list(expired(glance.as_admin().images))
    for image in images:
        print(image.id, image.properties["expires_on"], "held" if HOLD in image.tags else "due")
    if images and arguments.check:
        raise Conflict(f"Expired images remain: {len(images)}.")


COMMANDS = [Command("expired", help="list the images past their expiry date", run=report, add_arguments=add_arguments)]
