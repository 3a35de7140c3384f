"""What a forwarded request carries to the other node."""

import json
import os
import sys

import pytest

from tests.support.client import until
from tests.support.config import STORES
from tests.support.servers import Server

pytestmark = pytest.mark.slow

PLUGIN = """
    import json

    from glance_core import Caller

    class Key:
        challenge = "Key"

        def __init__(self, context):
            self.notes = context.find_file("glance-api.conf") + ".seen"

        def identify(self, request):
            with open(self.notes, "w") as file:
                json.dump({"query": request.query_string, **request.headers}, file)
            if request.headers.get("X-Site-Key") == "s3cret":
                return Caller(project_id="p1", user_id="u1", roles={"member", "reader"})
"""
CREDENTIALS = {"X-Site-Key": "s3cret", "Authorization": "Bearer s3cret", "Cookie": "a=s3cret; b=\xe9"}
# To name a credential in Connection must not shed it.
HOP_BY_HOP = {
    "Connection": "X-Site-Key, Authorization",
    "Keep-Alive": "5",
    "Proxy-Authorization": "Basic YQ==",
    "Te": "a",
}
QUERY = "key=s3cret%2f+&b=[]"


def test_any_credential_reaches_the_node_with_the_data(install, tmp_path):
    install(PLUGIN, "[glance_wsgi.authenticators]\nkey = sample_plugin:Key\n")
    config = {name: {"filesystem_store_datadir": tmp_path / name} for name in STORES} | {"DEFAULT": {"debug": True}}
    holder, other = (
        Server(tmp_path / name, config, database=f"sqlite:///{tmp_path}/glance.sqlite", flavor="key") for name in "ab"
    )
    try:
        for node in (holder, other):
            node.start(PYTHONPATH=os.pathsep.join(sys.path), XDG_CACHE_HOME=str(tmp_path / "cache"))
        near, far = other.client.acting_as(CREDENTIALS), holder.client.acting_as(CREDENTIALS)
        imported, deleted = far.create(), far.create()
        assert [far.upload(image, b"data", to="stage").status for image in (imported, deleted)] == [204, 204]

        body = {"method": {"name": "glance-direct"}}
        assert near.call("POST", f"/v2/images/{imported}/import?{QUERY}", body, HOP_BY_HOP).status == 202

        seen = json.loads((holder.etc / "glance-api.conf.seen").read_text())
        assert (CREDENTIALS | {"query": QUERY, "Host": f"127.0.0.1:{holder.port}"}).items() <= seen.items()
        assert not HOP_BY_HOP.keys() & seen.keys()
        until(lambda: near.holds(imported, b"data"))
        assert near.call("DELETE", f"/v2/images/{deleted}").status == 204
        assert f"DELETE /v2/images/{deleted} 204" in holder.log.read_text()
        assert "s3cret" not in holder.log.read_text() + other.log.read_text()
    finally:
        holder.stop()
        other.stop()
