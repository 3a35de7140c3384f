"""TLS: loading a server's certificate, with errors that name the file at fault, and greeting a client."""

import socket
import ssl
from collections.abc import Callable
from typing import NoReturn

from oslo_config import cfg

from glance_core import PluginContext
from glance_core.errors import ConfigError

OPTS = [
    cfg.StrOpt("cert_file", help="Have glance-api serve TLS with this PEM certificate, followed by its chain."),
    cfg.StrOpt("key_file", help="The unencrypted PEM key of cert_file, unless that file holds it."),
    cfg.StrOpt("ca_file", help="With cert_file: admit only clients with a certificate that one of these CAs signed."),
]

_HANDSHAKE_RECORD = b"\x16"
_USE_HTTPS = b"This port speaks TLS; use https.\n"
_REFUSAL = b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%b"

Blame = Callable[[str, str], ConfigError]  # makes the error from cert_file, key_file or ca_file, and the cause


def configured(context: PluginContext) -> ssl.SSLContext | None:
    """Return the context that the config describes, or None if it asks for no TLS."""
    files = {name: context.find_file(path) or path for name, path in vars(context.options(OPTS)).items() if path}
    if files and "cert_file" not in files:
        raise context.bad_option(next(iter(files)), "needs cert_file")
    return server_context(context.bad_option, **files) if files else None


def server_context(
    blame: Blame, cert_file: str, key_file: str | None = None, ca_file: str | None = None
) -> ssl.SSLContext:
    """Load the files into a context for TLS 1.2 and later."""
    key_option = "key_file" if key_file else "cert_file"

    def refuse_password() -> NoReturn:  # OpenSSL would ask at the terminal
        raise blame(key_option, f"the key in {key_file or cert_file} is encrypted; give one without a passphrase")

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.minimum_version = ssl.TLSVersion.TLSv1_2
    tls.options |= ssl.OP_NO_RENEGOTIATION
    tls.set_alpn_protocols(["http/1.1"])
    # Alone first, because load_cert_chain does not say which of its two files is bad.
    _load_certificates(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), cert_file, "cert_file", blame)
    try:
        tls.load_cert_chain(cert_file, key_file, refuse_password)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise blame(key_option, f"the key is not that of the first certificate in {cert_file}") from None
        if error.reason and error.reason.endswith(("TOO_SMALL", "TOO_WEAK")):
            raise blame("cert_file", f"{cert_file} is too weak for OpenSSL: {error.reason}") from None
        raise blame(key_option, f"{key_file or cert_file} holds no PEM private key") from None
    except OSError as error:
        raise blame(key_option, f"{key_file or cert_file} cannot be read: {error.strerror}") from None
    if ca_file:
        _load_certificates(tls, ca_file, "ca_file", blame)
        tls.verify_mode = ssl.CERT_REQUIRED
    return tls


def refuse_plain_client(client: socket.socket) -> bool:
    """Return whether a new client speaks something else than TLS. If so, it is told in plain HTTP."""
    if client.recv(1, socket.MSG_PEEK) in (_HANDSHAKE_RECORD, b""):
        return False
    client.sendall(_REFUSAL % (len(_USE_HTTPS), _USE_HTTPS))
    return True


def _load_certificates(tls: ssl.SSLContext, path: str, option: str, blame: Blame) -> None:
    try:
        tls.load_verify_locations(path)
    except ssl.SSLError:
        raise blame(option, f"{path} holds no PEM certificate") from None
    except OSError as error:
        raise blame(option, f"{path} cannot be read: {error.strerror}") from None
