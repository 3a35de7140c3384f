"""The connection to OPA's Data API, and what can go wrong with it."""

import json
import math
import re
import ssl
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import urllib3
from oslo_config import cfg
from urllib3 import exceptions

from glance_core import PerProcess, PluginContext
from glance_core.errors import Unavailable

SECTION = "opa"
SERVER_OPTS = [
    cfg.StrOpt("url", help="Where OPA listens, such as https://opa.example.org:8181. The opa policy engine needs it."),
    cfg.StrOpt("decision_path", default="glance/decisions", help="The document that lists a batch's decisions."),
    cfg.FloatOpt("timeout", default=5, min=0.01, max=3600, help="Seconds to wait for OPA to connect and answer."),
    cfg.StrOpt("token", secret=True, help="A bearer token, for an OPA that runs with --authentication=token."),
    cfg.StrOpt("ca_file", help="The CA certificates to verify OPA with, in place of the system's."),
    cfg.StrOpt("cert_file", help="A client certificate, for an OPA that runs with --authentication=tls."),
    cfg.StrOpt("key_file", help="The unencrypted key of cert_file, unless that file holds it."),
]
KEPT_CONNECTIONS = 32
ANSWER_BYTES, BYTES_PER_DECISION = 1 << 16, 32


class OpaServer:
    def __init__(self, context: PluginContext) -> None:
        options = context.options(SERVER_OPTS, SECTION)
        url = _address(context, options)
        if not re.fullmatch(r"/?[\w-]+(/[\w-]+)*", options.decision_path, re.ASCII):
            raise context.bad_option("decision_path", "must be a path such as glance/decisions", SECTION)
        if options.token and not re.fullmatch(r"[!-~]+", options.token):
            raise context.bad_option("token", "must be printable ASCII with no spaces", SECTION)
        if math.isnan(options.timeout):
            raise context.bad_option("timeout", "must be a number", SECTION)

        self._document, self._timeout = options.decision_path.lstrip("/"), options.timeout
        # Left alone, OPA takes a built-in function's error for "undefined", and so skips a rule that denies.
        self._path = f"{(url.path or '').rstrip('/')}/v1/data/{self._document}?strict-builtin-errors=true"
        self._headers = {"Content-Type": "application/json"}
        if options.token:
            self._headers["Authorization"] = f"Bearer {options.token}"
        tls = {"ssl_context": _tls(context, options)} if url.scheme == "https" else {}
        self._url = url.url
        self._pool = PerProcess(partial(urllib3.connection_from_url, url.url, maxsize=KEPT_CONNECTIONS, **tls))

    def decisions(self, query: bytes, count: int) -> list[bool]:
        status, body = self._post(query, limit=ANSWER_BYTES + BYTES_PER_DECISION * count)
        if status in (401, 403):
            raise self._failure("OPA does not accept this service's token or certificate")
        if status != 200:
            raise self._failure(f"OPA answers with status {status}", body[:1000].decode(errors="replace"))
        try:
            answer = json.loads(body)
        except (ValueError, RecursionError):
            answer = None
        if not isinstance(answer, dict):
            raise self._failure("the answer is not one of OPA's, or is too long")
        if "result" not in answer:
            raise self._failure(f"OPA has no document {self._document}; its policy is not loaded")
        result = answer["result"]
        if not isinstance(result, list) or len(result) != count or not all(isinstance(each, bool) for each in result):
            raise self._failure(f"OPA's document {self._document} is not a list of one boolean for each target")
        return result

    def close(self) -> None:
        if pool := self._pool.pop():
            pool.close()

    def _post(self, query: bytes, *, limit: int) -> tuple[int, bytes]:
        pool = self._pool.get()
        try:
            with suppress(exceptions.ProtocolError):  # OPA may just have closed a connection that was kept
                return self._exchange(pool, query, limit)
            return self._exchange(pool, query, limit)
        except exceptions.NewConnectionError as error:  # a kind of TimeoutError, to urllib3
            raise self._failure("OPA cannot be reached", error) from None
        except exceptions.TimeoutError:
            raise self._failure(f"OPA does not answer within {self._timeout:g} s") from None
        except exceptions.SSLError as error:
            raise self._failure("TLS with OPA fails", error) from None
        except (exceptions.HTTPError, OSError) as error:
            raise self._failure("the connection to OPA breaks", error) from None

    def _exchange(self, pool: urllib3.HTTPConnectionPool, query: bytes, limit: int) -> tuple[int, bytes]:
        timeout = urllib3.Timeout(total=self._timeout)
        with pool.urlopen(
            "POST",
            self._path,
            query,
            self._headers,
            retries=False,
            redirect=False,
            timeout=timeout,
            preload_content=False,
        ) as response:
            return response.status, response.read(limit)

    def _failure(self, cause: str, detail: object = "") -> Unavailable:
        error = Unavailable(f"Policy cannot be decided: {cause}.")
        error.add_note(f"{self._url} {detail}".strip())
        return error


def _address(context: PluginContext, options: SimpleNamespace) -> urllib3.util.Url:
    try:
        url = urllib3.util.parse_url(options.url or "")
    except ValueError:
        url = urllib3.util.Url()
    if url.scheme not in ("http", "https") or not url.host or url.auth or url.query or url.fragment:
        raise context.bad_option("url", "must be like https://opa.example.org:8181, with no user or query", SECTION)
    for name in ("ca_file", "cert_file", "key_file"):
        if getattr(options, name) and url.scheme != "https":
            raise context.bad_option(name, "has no effect, because url is not https", SECTION)
    return url


def _tls(context: PluginContext, options: SimpleNamespace) -> ssl.SSLContext:
    def found(name: str) -> str | None:
        given = getattr(options, name)
        path = context.find_file(given) if given else None
        if given and path is None:
            raise context.bad_option(name, f"no file {given}", SECTION)
        return path

    try:
        tls = ssl.create_default_context(cafile=found("ca_file"))
    except OSError as error:
        raise context.bad_option("ca_file", f"cannot be read as PEM certificates: {error}", SECTION) from None
    certificate, key = found("cert_file"), found("key_file")
    if key and not certificate:
        raise context.bad_option("key_file", "needs cert_file", SECTION)
    if certificate:
        try:
            tls.load_cert_chain(certificate, key, password="")  # with None, OpenSSL would ask at the terminal
        except OSError as error:
            cause = f"cannot be read as a PEM certificate with its unencrypted key: {error}"
            raise context.bad_option("cert_file", cause, SECTION) from None
    return tls
