import json
import logging
import re
import sys
import threading
import time
from contextlib import closing, nullcontext
from datetime import UTC, datetime

import kombu
import pytest

from glance_core import Caller, Task, TaskStatus
from glance_core.errors import ConfigError
from glance_core.ports import Event
from glance_plugins.notifications.outbox import Outbox
from glance_plugins.notifications.payloads import notification
from glance_plugins.wsgi import make_app
from tests.support.client import MEMBER, Client, identity, until
from tests.support.rabbitmq import RabbitMQ
from tests.support.servers import Server

SECTION = "oslo_messaging_notifications"
TO_LOG = {SECTION: {"driver": "log", "transport_url": "fake://"}}
TOKEN = "a-token-that-must-stay-here"
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")

LIFE = {"status", "created_at", "updated_at", "deleted", "deleted_at"}
IMAGE = LIFE | {"id", "name", "owner", "visibility", "is_public", "protected", "properties", "tags", "checksum"}
IMAGE |= {"disk_format", "container_format", "min_disk", "min_ram", "size", "virtual_size"}
PROGRESS = {"os_glance_importing_to_stores", "os_glance_failed_import"}
SHARE = LIFE | {"image_id", "member_id"}


class Logged:
    """A service whose notifications go to the log."""

    def __init__(self, glance, caplog):
        self.glance, self._caplog = glance, caplog
        self.api = Client(make_app(glance), {**MEMBER, "X-Auth-Token": TOKEN})

    def messages(self):
        self.glance.close()
        records = [each for each in self._caplog.records if each.name.startswith("oslo.messaging.notification")]
        return [json.loads(record.getMessage()) for record in records]


@pytest.fixture
def logged(make_glance, caplog):
    caplog.set_level(logging.INFO, "oslo.messaging.notification")
    return lambda **options: Logged(make_glance({**TO_LOG, "DEFAULT": options}), caplog)


def live_a_life(api):
    image = api.create(name="disk", tags=["lts"], distro="debian")
    api.patch(image, {"op": "replace", "path": "/name", "value": "renamed"})
    api.upload(image, b"data")
    api.download(image)
    api.call("POST", f"/v2/images/{image}/members", {"member": "p2"})
    api.acting_as(identity("p2")).call("PUT", f"/v2/images/{image}/members/p2", {"status": "accepted"})
    api.call("DELETE", f"/v2/images/{image}/members/p2")
    api.call("DELETE", f"/v2/images/{image}")
    return image


def test_the_life_of_an_image(logged):
    service = logged()
    image = live_a_life(service.api)

    messages = service.messages()

    payloads = {message["event_type"]: message["payload"] for message in messages}
    assert {name: set(payload) for name, payload in payloads.items()} == {
        **dict.fromkeys(("image.create", "image.update", "image.activate", "image.delete"), IMAGE),
        **dict.fromkeys(("image.member.create", "image.member.update", "image.member.delete"), SHARE),
        "image.prepare": IMAGE | PROGRESS | {"backend"},
        "image.upload": IMAGE | PROGRESS,
        "image.send": {"bytes_sent", "image_id", "owner_id", "receiver_tenant_id", "receiver_user_id"},
    }
    assert [message["event_type"] for message in messages if message["event_type"] != "image.update"] == [
        *("image.create", "image.prepare", "image.upload", "image.activate", "image.send"),
        *("image.member.create", "image.member.update", "image.member.delete", "image.delete"),
    ]
    assert {(message["publisher_id"], message["priority"]) for message in messages} == {("image.localhost", "INFO")}
    active = {"id": image, "status": "active", "size": 4, "tags": ["lts"], "properties": {"distro": "debian"}}
    assert payloads["image.activate"].items() >= {**active, "deleted": False, "deleted_at": None}.items()
    assert payloads["image.prepare"]["backend"] == "store1"
    assert payloads["image.send"].items() >= {"bytes_sent": 4, "receiver_user_id": "user-of-p1"}.items()
    for name in ("image.delete", "image.member.delete"):
        assert payloads[name]["deleted"] is True
        assert all(TIME.fullmatch(payloads[name][field]) for field in ("created_at", "updated_at", "deleted_at"))
    assert TOKEN not in str(messages)
    assert "://" not in str(messages)


def test_failures_have_the_priority_error(logged):
    service = logged(image_size_cap=4)
    refused = service.api.create()
    assert service.api.upload(refused, b"too long").status == 413
    with service.glance.as_admin().images.download(service.api.uploaded(b"data")):
        pass

    errors = {each["event_type"]: each["payload"] for each in service.messages() if each["priority"] == "ERROR"}

    assert errors.keys() == {"image.upload", "image.send"}
    assert re.match(f"Image {refused}: .*size cap", errors["image.upload"])
    assert errors["image.send"]["bytes_sent"] == 0


def test_types_and_groups_can_be_disabled(logged):
    service = logged(disabled_notifications="image.member,image.update,image.up,task", default_publisher_id="image.a")
    live_a_life(service.api)

    assert [(message["publisher_id"], message["event_type"]) for message in service.messages()] == [
        ("image.a", f"image.{name}") for name in ("create", "prepare", "upload", "activate", "send", "delete")
    ]


def test_a_plugin_brings_its_own_payload(logged):
    service = logged()
    service.glance.as_admin().announce("metadef_tag.create", {"name": "lts"})

    assert [message["payload"] for message in service.messages()] == [{"name": "lts"}]


def test_a_task_tells_neither_input_nor_result_nor_message():
    now, secret = datetime.now(UTC), {"uri": "http://user:secret@mirror/disk"}
    told = {"input": secret, "result": secret, "message": str(secret)}
    task = Task(id="t", type="import", status=TaskStatus.FAILURE, owner="p1", created_at=now, updated_at=now, **told)

    payload = notification(Event(name="task.failure", caller=Caller(), subject=task)).payload

    assert set(payload) == LIFE | {"id", "type", "owner", "expires_at", "result", "message"}
    assert "secret" not in json.dumps(payload)


def test_the_text_of_an_error_loses_urls_and_the_token(images):
    image, error = images.create(), f"{TOKEN} cannot write s3://key:secret@host/bucket now"

    sent = notification(Event(name="image.upload", caller=Caller(token=TOKEN), subject=image, error=error))

    assert sent.payload == f"Image {image.id}: <token> cannot write <URL> now"


def test_a_full_queue_drops_the_newest_and_closing_is_bounded(caplog):
    broker_is_back, sent, dropped = threading.Event(), [], []

    def send(message):
        broker_is_back.wait(30)
        sent.append(message.event_type)

    def filled():
        outbox = Outbox(lambda: nullcontext(send), capacity=2, flush_seconds=0.2, on_drop=dropped.append)
        for name in ("first", "second", "third"):
            outbox.put(notification(Event(name=name, caller=Caller(), subject={})))
        return outbox

    with closing(filled()):
        assert "Dropped the notification third" in caplog.text
        broker_is_back.set()
        until(lambda: sent == ["first", "second"])

    broker_is_back.clear()
    filled().close()
    assert "Dropped 2 notifications" in caplog.text
    assert dropped == [1, 1, 2]
    broker_is_back.set()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"driver": "mesaging"}, "driver: 'mesaging'"),
        ({"transport_url": "pigeon://user:secret@127.0.0.1/"}, "transport_url"),
        ({"transport_url": "user-secret"}, "transport_url"),
        ({"transport_url": "rabbit://user:secret@127.0.0.1:port/"}, "transport_url"),
        ({"retry": "often"}, "retry"),
    ],
)
def test_a_bad_option_stops_start_up(make_glance, options, named):
    with pytest.raises(ConfigError, match=rf"\[{SECTION}\] {named}") as refusal:
        make_glance({SECTION: TO_LOG[SECTION] | options})

    assert "secret" not in str(refusal.value)


def test_the_library_is_needed_only_with_a_driver(make_glance, monkeypatch):
    monkeypatch.setitem(sys.modules, "oslo_messaging", None)
    monkeypatch.delitem(sys.modules, "glance_plugins.notifications.messaging", raising=False)
    make_glance({SECTION: {}})
    make_glance({SECTION: {"driver": "noop"}})

    with pytest.raises(ConfigError, match=r"glance-core\[messaging\]"):
        make_glance(TO_LOG)


def received(broker, count):
    """The next messages on the topic, each with the exchange that it came through."""
    found = []
    with kombu.Connection(broker.url.replace("rabbit:", "amqp:")) as connection:
        queue = kombu.Queue("notifications.info", channel=connection.channel(), durable=False)
        queue.queue_declare()
        for _ in range(count):
            message = until(lambda: queue.get(no_ack=True), seconds=30)
            found.append((message.delivery_info["exchange"], json.loads(message.payload["oslo.message"])))
    return found


@pytest.mark.servers
def test_a_real_broker_gets_what_happened_while_it_was_down_and_never_holds_up_a_request(tmp_path):
    broker = RabbitMQ(tmp_path / "broker")
    config = {
        "DEFAULT": {"notification_flush_timeout": 0.5},
        SECTION: {"driver": "messagingv2", "transport_url": broker.url},
        "oslo_messaging_rabbit": {"rabbit_retry_backoff": 0},
    }
    with Server(tmp_path, config) as server:
        client, began = server.client.acting_as({**MEMBER, "X-Auth-Token": TOKEN}), time.monotonic()
        images = [client.create(), client.create()]
        assert time.monotonic() - began < 5

        with broker:
            images.append(client.create())
            messages = received(broker, 3)

        assert [(exchange, message["payload"]["id"]) for exchange, message in messages] == [
            ("glance", image) for image in images
        ]
        assert TOKEN not in str(messages)
        assert not [name for name in messages[0][1] if name.startswith("_context")]
        client.create()
        began = time.monotonic()
    assert time.monotonic() - began < 10
    assert "Dropped 1 notifications" in server.log.read_text()
