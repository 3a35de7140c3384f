"""The validating webhook, and /healthz. Every replica serves them."""

import json
import logging
import socket
import ssl
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from glance_core.errors import Invalid
from glance_k8s.operator.model import Object
from glance_k8s.operator.planning.admission import admit
from glance_k8s.operator.render.stores import Backends

LOG = logging.getLogger(__name__)

PORT = 9443
MAX_BODY_BYTES = 8 << 20  # the old and the new object, at the API server's limit for each
_SECONDS = 10


class Webhook(ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, tls: ssl.SSLContext, backends: Backends, namespaces: Sequence[str | None], ipv6: bool) -> None:
        self.tls, self._backends, self._namespaces = tls, backends, namespaces
        self.address_family = socket.AF_INET6 if ipv6 else socket.AF_INET
        super().__init__(("", PORT), _Handler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Make the TLS handshake and serve the request."""
        # This is the request's own thread, so a slow handshake holds up nobody.
        request.settimeout(_SECONDS)
        try:
            with self.tls.wrap_socket(request, server_side=True) as secured:
                super().finish_request(secured, client_address)
        except OSError as error:
            LOG.debug("A webhook connection failed: %s", error)

    def review(self, request: Object) -> Object:
        try:
            warnings = admit(request["object"], request.get("oldObject"), self._backends)
        except Invalid as error:
            return {"uid": request["uid"], "allowed": False, "status": {"code": 422, "message": str(error)}}
        if not {None, request["namespace"]} & set(self._namespaces):
            warnings.append(f"The operator does not serve the namespace {request['namespace']}; nothing will happen")
        return {"uid": request["uid"], "allowed": True, "warnings": warnings}


class _Handler(BaseHTTPRequestHandler):
    server: Webhook

    def do_GET(self) -> None:
        self._answer(200 if self.path == "/healthz" else 404, {})

    def do_POST(self) -> None:
        try:
            if not 0 < (length := int(self.headers.get("Content-Length", 0))) <= MAX_BODY_BYTES:
                self._answer(413, {"message": f"the body must have a length of up to {MAX_BODY_BYTES >> 20} MiB"})
                return
            response = self.server.review(json.loads(self.rfile.read(length))["request"])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            self._answer(400, {"message": "this is not an AdmissionReview of a Glance"})
        else:
            self._answer(200, {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})

    def _answer(self, status: int, document: Object) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
