"""A site swaps Glance for this project, and edits nothing."""

import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sites.node import Node
from tests.sites.sites import TOOLS
from tests.support.client import Client, until
from tests.support.databases import run_sql
from tests.support.keystone import PASSWORD
from tests.support.rabbitmq import RabbitMQ

DATA = os.urandom(3 << 20)


@pytest.fixture(params=TOOLS)
def node(request, tmp_path, filled, keystone, keystone_config, memcached):
    tool, broker = TOOLS[request.param], RabbitMQ(tmp_path / "broker")
    values = {
        **{"database": filled.new_database(), "images": filled.folder, "memcached": memcached, "rabbit": broker.url},
        **{"keystone": keystone.url.removesuffix("/v3"), "password": PASSWORD},
        "endpoint": keystone_config()["oslo_limit"]["endpoint_id"],
    }
    with Node(tool, tmp_path, **values) as node:
        if tool.notifies:
            node.callback(broker.start().stop)
        yield node


@pytest.mark.timeout(300)
def test_a_tools_files_work_as_they_are(node, filled, alice, origin):
    tool, client = node.tool, Client(node.port, alice.headers)
    check = node.run("glance-status upgrade check --json")
    assert [each for each in json.loads(check.stdout)["checks"] if each["result"]] == []
    for line in tool.commands:
        done = node.run(line)
        assert (done.returncode, done.stderr) == (0, ""), line

    node.start()
    assert client.acting_as({}).get("/v2/images").status == 401
    assert client.holds(old := filled.images[tool.store], filled.data)
    assert client.download(old, {"Range": "bytes=5-9"}).body == filled.data[5:10]
    assert client.holds(client.uploaded(DATA), DATA)
    assert client.holds(client.uploaded(iter([DATA[:1000], DATA[1000:]])), DATA)  # in chunks, as the clients send it
    until(lambda: f"GET /v2/images/{old}/file" in node.log())
    complaints = re.findall(r".*(?:WARNING glance|ERROR|Traceback).*", node.log())
    assert [line for line in complaints if "there is no policy.yaml" not in line] == []  # one tool names it in vain

    imported, uploaded = client.create(), client.create()
    method = {"name": "web-download", "uri": origin.trickling("/disk", DATA)}
    assert client.call("POST", f"/v2/images/{imported}/import", {"method": method}).status == 202
    until(lambda: origin.seen)
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(client.upload, uploaded, _halves(origin.released), {"Content-Length": str(len(DATA))})
        until(lambda: _status(node, uploaded) == "saving")
        node.daemons[0].process.send_signal(tool.stop)
        time.sleep(1)
        origin.released.set()
        node.daemons[0].process.wait(60)

    print(upload.exception(), _status(node, imported), _status(node, uploaded))
    assert (_status(node, imported), _status(node, uploaded)) == ("active", "active")
    assert upload.result().status == 204
    assert (filled.folder / imported).read_bytes() == (filled.folder / uploaded).read_bytes() == DATA


def _halves(released):
    yield DATA[: 2 << 20]
    released.wait(60)
    yield DATA[2 << 20 :]


def _status(node, image):
    return run_sql(node.values["database"], f"SELECT status FROM images WHERE id = '{image}'")[0][0]
