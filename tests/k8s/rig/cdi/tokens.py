"""The API that hands out upload tokens. The real API server stands before it, and checks the caller's rights."""

import json
import re
import secrets
import time

GROUP = "upload.cdi.kubevirt.io"
RESOURCE = {"name": "uploadtokenrequests", "singularName": "", "kind": "UploadTokenRequest", "namespaced": True}
DISCOVERY = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": f"{GROUP}/v1beta1"}


class Tokens:
    def __init__(self):
        self.lifetime, self._issued = 300, {}

    def claim_of(self, token):
        """Return the namespace and name that a live token is for, or None."""
        claim, issued = self._issued.get(token, (None, 0))
        return claim if time.monotonic() < issued + self.lifetime else None

    def answer(self, request):
        path = request.path.partition("?")[0].removeprefix(f"/apis/{GROUP}/v1beta1")
        if not path:
            return 200, DISCOVERY | {"resources": [RESOURCE | {"verbs": ["create"]}]}
        match = re.fullmatch(r"/namespaces/([^/]+)/uploadtokenrequests", path)
        if not match or request.command != "POST":
            return 404, "404 page not found"
        body, token = json.loads(b"".join(request.chunks())), secrets.token_urlsafe()
        self._issued[token] = (match[1], body["spec"]["pvcName"]), time.monotonic()
        return 200, body | {"status": {"token": token}}
