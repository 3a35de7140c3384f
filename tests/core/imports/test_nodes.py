"""Two real nodes with one database and one set of stores, each with a staging area of its own."""

import json
import os
import re
from unittest.mock import patch

import pytest

from tests.support.client import MEMBER, until
from tests.support.config import STORES
from tests.support.origin import LOOPBACK_ALLOWED, reply
from tests.support.servers import Server

pytestmark = pytest.mark.slow

DATA = b"image data" * 1000
METHODS = {"DEFAULT": {"enabled_import_methods": "[glance-direct,web-download,glance-download]"}}


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    common = tmp_path_factory.mktemp("common")
    config = LOOPBACK_ALLOWED | METHODS | {name: {"filesystem_store_datadir": common / name} for name in STORES}
    first, second = (
        Server(tmp_path_factory.mktemp("node"), config, database=f"sqlite:///{common}/glance.sqlite") for _ in range(2)
    )
    with first, second:
        yield first, second


def staged_on(node):
    image = node.client.create()
    assert node.client.upload(image, DATA, to="stage").status == 204
    return image


def start(client, image, headers=None, **method):
    return client.call("POST", f"/v2/images/{image}/import", {"method": method}, headers)


def outcome(client, image):
    tasks = lambda: client.get(f"/v2/images/{image}/tasks").json["tasks"]  # noqa: E731
    return until(lambda: next((task for task in tasks() if task["expires_at"]), None))


def test_an_import_is_passed_to_the_node_with_the_data(nodes):
    holder, other = nodes
    image = staged_on(holder)

    assert start(other.client, image, {"X-Image-Meta-Store": "store2"}, name="glance-direct").status == 202

    assert outcome(other.client, image)["status"] == "success"
    assert other.client.holds(image, DATA)
    assert other.client.show(image)["stores"] == "store2"
    assert not holder.data_files()


def test_the_other_nodes_refusal_is_passed_back(nodes):
    holder, other = nodes

    answer = start(other.client, staged := staged_on(holder), {"X-Image-Meta-Store": "nowhere"}, name="glance-direct")

    assert (answer.status, "no store 'nowhere'" in answer.text) == (409, True)
    assert "os_glance_stage_host" not in other.client.show(staged)
    assert other.client.call("DELETE", f"/v2/images/{staged}").status == 204
    assert not holder.data_files()


def test_a_client_cannot_keep_a_delete_from_the_node_with_the_data(nodes):
    holder, other = nodes

    assert (
        other.client.call("DELETE", f"/v2/images/{staged_on(holder)}", None, {"X-Glance-Forwarded": "1"}).status == 204
    )
    assert not holder.data_files()


@pytest.mark.parametrize("status", [200, 302, 401, 404, 503])
def test_a_delete_goes_ahead_when_something_else_answers_at_the_nodes_url(make_api, origin, tmp_path, status):
    database = f"sqlite:///{tmp_path}/glance.sqlite"
    gone = make_api({"DEFAULT": {"worker_self_reference_url": origin.url}}, database=database)
    other = make_api(database=database)
    gone.upload(image := gone.create(), DATA, to="stage")
    origin.serve(f"/v2/images/{image}", lambda handler: reply(handler, status=status))

    with patch.object(origin.RequestHandlerClass, "do_DELETE", origin.RequestHandlerClass.do_GET, create=True):
        assert other.call("DELETE", f"/v2/images/{image}").status == 204
    assert (len(origin.seen), other.get(f"/v2/images/{image}").status) == (1, 404)


def test_a_node_url_that_leads_to_the_wrong_node_makes_no_loop(nodes, make_api):
    wrong, _ = nodes
    database = re.search("sqlite:.*", (wrong.etc / "glance-api.conf").read_text())[0]
    holder = make_api({"DEFAULT": {"worker_self_reference_url": wrong.url + "/"}}, database=database)
    holder.upload(image := holder.create(), DATA, to="stage")

    assert start(wrong.client, image, name="glance-direct").status == 409


def catalog(url):
    return json.dumps([{"type": "image", "endpoints": [{"region": "Far", "publicURL": url}]}])


def from_region(client, url, source):
    image, headers = client.create("qcow2"), {"X-Service-Catalog": catalog(url), "X-Auth-Token": "the-token"}
    answer = start(client, image, headers, name="glance-download", glance_region="far", glance_image_id=source)
    assert answer.status == 202, answer.text
    return image, outcome(client, image)


@pytest.mark.parametrize("is_intact", [True, False])
def test_glance_download_copies_data_and_record_and_keeps_the_token_at_home(nodes, origin, is_intact):
    node, _ = nodes
    source = node.client.uploaded(DATA, hw_disk_bus="scsi", note="not copied")
    record = json.dumps(node.client.show(source)).encode()
    origin.serve(f"/v2/images/{source}", record)
    elsewhere = type(origin)()
    data = elsewhere.serve("/data", lambda handler: reply(handler, DATA if is_intact else DATA[::-1]))
    origin.redirecting(f"/v2/images/{source}/file", data)

    image, task = from_region(node.client, origin.url, source)
    elsewhere.close()

    assert [seen.headers["X-Auth-Token"] for seen in (*origin.seen, *elsewhere.seen)] == ["the-token"] * 2 + [None]
    shown = node.client.show(image)
    expected = ("success", "raw", "scsi") if is_intact else ("failure", "qcow2", None)
    assert (task["status"], shown["disk_format"], shown.get("hw_disk_bus")) == expected
    assert "note" not in shown


def test_glance_download_goes_only_where_the_catalog_says(nodes):
    client = nodes[0].client
    method = {"name": "glance-download", "glance_region": "http://127.0.0.1:1", "glance_image_id": client.create()}

    assert start(client, image := client.create(), {"X-Service-Catalog": catalog("unused")}, **method).status == 202
    assert "no image endpoint" in outcome(client, image)["message"]
    assert start(client, image, **method | {"glance_image_id": "../../v2/images"}).status == 400


def test_sigterm_lets_an_import_finish(tmp_path, origin):
    with Server(tmp_path, LOOPBACK_ALLOWED) as server:
        image = server.client.create()
        start(server.client, image, name="web-download", uri=origin.trickling("/slow", DATA))
        until(lambda: origin.seen)
        server.daemon.process.terminate()
        until(lambda: not server._answers())
        origin.released.set()
        assert server.daemon.process.wait(30) == 0
        server.stop()

        assert server.start().client.acting_as(MEMBER).holds(image, DATA)


def test_with_the_holder_down_import_fails_and_delete_goes_ahead(nodes):
    holder, other = nodes
    image = staged_on(holder)
    holder.stop()
    try:
        assert start(other.client, image, name="glance-direct").status == 504
        assert other.client.call("DELETE", f"/v2/images/{image}").status == 204
    finally:
        holder.start()


def test_a_third_partys_method_for_staged_data_is_passed_on_too(tmp_path):
    (info := tmp_path / "site/mine-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[glance_core.import_methods]\nmine = glance_plugins.imports.local_methods:GlanceDirect\n"
    )
    config = {"DEFAULT": {"enabled_import_methods": "[mine]"}}
    config |= {name: {"filesystem_store_datadir": tmp_path / name} for name in STORES}
    holder, other = (Server(tmp_path / name, config, database=f"sqlite:///{tmp_path}/glance.sqlite") for name in "ab")
    path = os.pathsep.join([str(info.parent), *filter(None, [os.environ.get("PYTHONPATH")])])

    with patch.dict(os.environ, PYTHONPATH=path), holder, other:
        assert start(other.client, image := staged_on(holder), name="mine").status == 202

        assert outcome(other.client, image)["status"] == "success"
        assert other.client.holds(image, DATA)
