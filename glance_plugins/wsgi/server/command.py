"""glance-api: read the command line, build the service, and run the server."""

import argparse
import gc
import logging
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from glance_core import Glance, PluginContext, __version__, get_logger
from glance_core.errors import GlanceError, one_line
from glance_core.ports.commands import add_config_arguments
from glance_plugins.logs import add_logging_arguments, logging_flags, logging_opts, set_up_logging
from glance_plugins.wsgi.auth import flavor, local
from glance_plugins.wsgi.pipeline import assemble, make_app
from glance_plugins.wsgi.server import capacity, gunicorn, tls
from glance_plugins.wsgi.server.options import OPTS
from glance_plugins.wsgi.server.service import Address, Service, listen

LOG = get_logger(__name__)

_WELCOME = """\
Serving the images in {folder} at {url}
With python-openstackclient, try:

{login}\
    openstack --os-auth-type {auth} image create --disk-format qcow2 --file disk.qcow2 my-disk
    openstack --os-auth-type {auth} image list
"""
# In a variable, because other users can read a command's arguments.
_LOGIN = """\
    # This system cannot tell who connects, so every request needs this secret in X-Auth-Token.
    export OS_TOKEN={secret}
"""


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser("glance-api")
    parser.add_argument("--port", type=_port, metavar="N", help="with --local: the port (default: 9292; 0: any)")
    arguments = parser.parse_args(argv)
    if arguments.local is not None and (arguments.config or logging_flags(arguments).keys() - {"debug"}):
        parser.error("--local cannot be combined with --config-dir, --config-file, or a logging flag but --debug")
    if arguments.port is not None and arguments.local is None:
        parser.error("--port goes with --local; in a config, set bind_port")
    return _serve(parser.prog, arguments)


def main_of_wsgi_script(argv: Sequence[str] | None = None) -> int:
    """Run glance-wsgi-api as a program: glance-api, at the address that the flags give."""
    parser = _parser("glance-wsgi-api")
    parser.add_argument("-b", "--host", default="", help="the address to listen on (default: all of IPv4)")
    parser.add_argument("-p", "--port", type=_port, default=8000, metavar="N", help="the port (default: 8000)")
    arguments = parser.parse_args([each for each in (sys.argv[1:] if argv is None else argv) if each != "--"])
    if arguments.local is not None:
        parser.error("--local goes with glance-api")
    return _serve(parser.prog, arguments, (arguments.host or "0.0.0.0", arguments.port))


def _parser(program: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        program, description="Serve the OpenStack Images API v2.", conflict_handler="resolve"
    )
    add_config_arguments(parser)
    add_logging_arguments(parser)
    parser.add_argument("--version", action="version", version=__version__)
    return parser


def _serve(program: str, arguments: argparse.Namespace, address: Address | None = None) -> int:
    capacity.raise_descriptor_limit()
    capacity.return_freed_memory()
    load = (
        partial(_configured_service, arguments, address)
        if arguments.local is None
        else partial(_local_service, arguments)
    )
    try:
        server = gunicorn.Server(load(None), load)
    except GlanceError as error:
        print(f"{program}: {one_line(error)}", file=sys.stderr)
        return 1
    gc.set_threshold(10_000)  # or a page of images would be searched for cycles again and again while it is built
    server.run()
    return 0


def _configured_service(arguments: argparse.Namespace, address: Address | None, running: Service | None) -> Service:
    context, flags = PluginContext.from_command_line(arguments.config), logging_flags(arguments)
    with ExitStack() as on_error:
        if running:
            on_error.callback(set_up_logging, running.glance.context, flags, afresh=True)
        set_up_logging(context, flags, afresh=bool(running))
        options, certificates = context.options(OPTS), tls.configured(context)
        glance = on_error.enter_context(Glance(context))
        app, address = make_app(glance), address or (options.bind_host, options.bind_port)
        if listener := listen(address, running):
            LOG.info("Listening on %s port %d%s", *listener.getsockname()[:2], ", with TLS" if certificates else "")
        on_error.pop_all()
    return Service(glance, app, address, listener, certificates)


def _local_service(arguments: argparse.Namespace, running: Service | None) -> Service:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level="DEBUG" if arguments.debug else "WARNING")
    logging.getLogger("glance.plugins.wsgi").setLevel("INFO")
    address = (local.ADDRESS, 9292 if arguments.port is None else arguments.port)
    listener = listen(address, running)
    with ExitStack() as on_error:
        glance = on_error.enter_context(Glance.open(arguments.local))
        app = assemble(glance, [flavor.LOCAL])
        glance.context.options(OPTS)  # now, while a bad one can still stop a reload
        _name_overridden_options(glance.context)
        on_error.pop_all()
    if listener:
        _welcome(arguments.local, listener.getsockname()[1], glance.context.shared(local.secret))
    return Service(glance, app, address, listener, default_workers=1)


def _welcome(folder: str, port: int, secret: str | None) -> None:
    url = f"http://{local.ADDRESS}:{port}"
    # With a token, the client takes the endpoint as it is, and does not look for the version.
    auth = f"admin_token --os-endpoint {url}/v2" if secret else f"none --os-endpoint {url}"
    login = _LOGIN.format(secret=secret) if secret else ""
    print(_WELCOME.format(folder=folder, url=url, auth=auth, login=login), flush=True)


def _name_overridden_options(context: PluginContext) -> None:
    """Log the options of a server that are set, and that local mode decides for itself."""
    address = [opt for opt in OPTS if opt.dest.startswith("bind_")]
    for section, opts, cause in (
        ("DEFAULT", address, f"listens on {local.ADDRESS}, at --port"),
        ("DEFAULT", tls.OPTS, "speaks plain HTTP"),
        (flavor.SECTION, flavor.OPTS, "serves the user who started it"),
        ("DEFAULT", logging_opts(), "logs to standard error, and takes --debug"),
    ):
        for opt in opts:
            if context.is_set(opt.dest, section):
                LOG.warning("%s", context.bad_option(opt.dest, f"is overridden; local mode {cause}", section))


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 6 and int(text) < 65536):
        raise argparse.ArgumentTypeError("must be a number from 0 to 65535")
    return int(text)
