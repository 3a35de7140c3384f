"""What the core promises to plugins in the ports' docstrings, and the fixtures that plug them in."""

import io
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
from oslo_config import cfg
from webob import Response

from glance_core import Caller, Status
from glance_core.errors import Forbidden, Invalid
from glance_core.model.lease import Work
from glance_core.ports import Findings, HookSpecs, Payload, Quota, Series, hookimpl
from glance_core.runtime.plugin_checks import members
from glance_plugins.stores.file import FileStore
from glance_plugins.wsgi import Route, make_app
from tests.support.client import Client
from tests.support.disks import disk

MEMBER = Caller(project_id="p1", roles={"member", "reader"})


def method(open, starts_from=Status.QUEUED):
    return lambda context: SimpleNamespace(starts_from=starts_from, check=lambda request: None, open=open)


def step(apply):
    return lambda context: SimpleNamespace(apply=apply)


def new_image(session):
    return session.images.create(disk_format="raw", container_format="bare").id


def imported(session, image=None, parameters=None, **options):
    image = image or new_image(session)
    task = session.tasks.wait(session.imports.start(image, "mine", parameters, **options).id)
    return task, session.images.get(image)


def test_steps_run_in_order_with_formats_filled_in_and_every_stream_is_closed(make_glance_service):
    streams, seen = [io.BytesIO(b"data")], []

    def appending(letter):
        def apply(payload, request, workspace):
            seen.append((payload.disk_format, payload.container_format, dict(request.parameters), request.caller))
            streams.append(io.BytesIO(payload.stream.read(100) + letter))
            return replace(payload, stream=streams[-1], properties={"last": letter.decode()})

        return step(apply)

    session = make_glance_service(
        import_methods={"mine": method(lambda *_: Payload(stream=streams[0]))},
        import_steps={"z": appending(b"1"), "a": appending(b"2")},
    ).acting_as(MEMBER)

    task, image = imported(session, parameters={"own": [1]})

    with session.images.download(image.id) as data:
        assert (task.status, data.read(), image.properties["last"]) == ("success", b"data12", "2")
    assert seen == [("raw", "bare", {"name": "mine", "own": [1]}, MEMBER)] * 2
    assert [each.closed for each in streams] == [True] * 3


def test_a_method_gets_its_secrets_and_the_task_does_not_record_them(make_glance_service):
    secrets = {"password": "s3cret", "login": {"API_token": "s3cret"}, "uri": "https://me:s3cret@example.org/"}
    echo = method(lambda request, _: Payload(stream=io.BytesIO(b"\0" + str(request.parameters).encode())))
    session = make_glance_service(import_methods={"mine": echo}).as_admin()

    task, image = imported(session, parameters=secrets)

    with session.images.download(image.id) as data:
        assert data.read().count(b"s3cret") == 3
    assert "s3cret" not in str(task.input)


def refuse(*arguments):
    raise Invalid("In the plugin's words.")


@pytest.mark.parametrize(
    ("open", "message"),
    [
        pytest.param(refuse, "In the plugin's words.", id="error"),
        pytest.param(lambda *_: Payload(stream=io.BytesIO(b"data"), size=5), "4 of its declared 5", id="size"),
        pytest.param(lambda *_: Payload(stream=io.BytesIO(b"data"), verify=refuse), "plugin's words", id="verify"),
    ],
)
def test_an_import_fails_with_its_cause_whatever_a_step_drops(make_glance_service, open, message):
    anew = step(lambda payload, *_: replace(payload, verify=None))
    session = make_glance_service(import_methods={"mine": method(open)}, import_steps={"anew": anew}).as_admin()

    task, image = imported(session)

    assert (task.status, image.status) == ("failure", "queued")
    assert message in task.message


@pytest.mark.programs
def test_the_workspace_spools_under_the_cap_inspects_and_cleans_up(make_glance_service):
    data, seen = disk(), []

    def open(request, workspace):
        path = workspace.spool(Payload(stream=io.BytesIO(data + b"x" * request.parameters["more"])))
        unused = workspace.scratch_path()
        seen.extend([path, unused, unused.exists(), workspace.inspect(path, "qcow2")])
        unused.touch()
        return Payload(stream=path.open("rb"), disk_format="qcow2")

    config = {"DEFAULT": {"image_size_cap": len(data)}}
    session = make_glance_service(config, import_methods={"mine": method(open)}).as_admin()

    assert imported(session, parameters={"more": 1})[0].status == "failure"
    assert not seen
    assert imported(session, parameters={"more": 0})[1].disk_format == "qcow2"
    path, unused, *answers = seen
    assert answers == [False, Findings(virtual_size=4 << 20)]
    assert not path.exists()
    assert not unused.exists()


def test_a_checkpoint_raises_once_the_import_is_cancelled(make_glance_service):
    began, stopped = threading.Event(), threading.Event()

    def open(request, workspace):
        began.set()
        try:
            while not stopped.wait(0.02):
                workspace.checkpoint()
        finally:
            stopped.set()

    session = make_glance_service(import_methods={"mine": method(open)}).as_admin()
    session.imports.start(image := new_image(session), "mine")
    assert began.wait(60)
    session.imports.cancel(image)

    was_stopped = stopped.wait(60)
    stopped.set()
    assert was_stopped


def test_a_copy_needs_its_rule_skips_the_steps_and_must_match_the_hashes(make_glance_service, tmp_path):
    copy = method(lambda request, _: Payload(stream=io.BytesIO(request.parameters["data"].encode())), Status.ACTIVE)
    glance = make_glance_service(
        {"second": {"filesystem_store_datadir": tmp_path}},
        stores={"second": FileStore},
        import_methods={"mine": copy},
        import_steps={"refuse": step(refuse)},
    )
    member, admin = glance.acting_as(MEMBER), glance.as_admin()
    image = member.images.upload(new_image(member), b"data").id

    with pytest.raises(Forbidden, match="copy_image"):
        imported(member, image, {"data": "data"}, stores=["local"])
    assert imported(admin, image, {"data": "else"}, stores=["local"])[0].status == "failure"
    _, copied = imported(admin, image, {"data": "data"}, stores=["local"])
    assert [each.store for each in copied.locations] == ["second", "local"]


class Listener:
    def __init__(self):
        self.seen = {}

    @hookimpl
    def check_create(self, caller, image, usage):
        self.seen["check_create"] = (caller, image.status)

    @hookimpl
    def check_stage(self, caller, image, size, usage):
        self.seen["check_stage"] = (caller, image.status, size)

    @hookimpl
    def check_import(self, caller, image, usage):
        self.seen["check_import"] = (caller, image.status)

    @hookimpl
    def check_upload(self, caller, image, size, usage):
        self.seen["check_upload"] = (caller, image.status, size)

    @hookimpl
    def tap_stream(self, caller, image):
        self.seen["tap_stream"] = (caller, image.status)

    @hookimpl
    def open_download(self, image, request, from_stores):
        reader = from_stores()
        self.seen["open_download"] = (request.caller, request.offset)
        return SimpleNamespace(size=reader.size, read=lambda size: reader.read(size).upper(), close=reader.close)

    @hookimpl
    def limit_usage(self, caller, image):
        return lambda before, after: self.seen.update(limit_usage=(caller, before.staged_bytes, after.stored_bytes))

    @hookimpl
    def report_quotas(self, project_id, usage):
        self.seen["report_quotas"] = project_id
        return {"own": Quota(limit=2, usage=1)}

    @hookimpl
    def on_event(self, event):
        if event.name == "image.create":
            self.seen["on_event"] = threading.current_thread()

    @hookimpl
    def check_update(self, caller, image, edits, usage):
        self.seen["check_update"] = (caller, image.name, [edit.value for edit in edits])

    @hookimpl
    def write_image(self, transaction, old, new):
        self.seen["write_image"] = transaction.caller, old and old.status, new.status

    @hookimpl
    def check_share(self, caller, image, member_id, usage):
        self.seen["check_share"] = (caller, member_id)

    @hookimpl
    def check_delete(self, caller, image, usage):
        self.seen["check_delete"] = (caller, image.status, usage("p1").stored_bytes)

    @hookimpl
    def on_request(self, request):
        self.seen["on_request"] = (request.route, request.status, request.caller.project_id)

    @hookimpl
    def on_request_end(self, request):
        self.seen["on_request_end"] = (request.status, request.bytes_sent > 0)

    @hookimpl
    def on_serving(self, route, change):
        self.seen.setdefault("on_serving", []).append((route, change))

    @hookimpl
    def on_record(self, series, labels, value):
        self.seen["on_record"] = (series.name, labels, value)

    @hookimpl
    def metric_series(self):
        self.seen["metric_series"] = True
        return [Series("own_total", "Own.", kind="counter", labels=["kind"])]

    @hookimpl
    def readiness_checks(self):
        return {"own": lambda: self.seen.update(readiness_checks=True)}

    @hookimpl
    def on_store_call(self, store, operation, seconds, size, error):
        self.seen["on_store_call"] = (store, operation, error)

    @hookimpl
    def on_wait(self, work, change):
        self.seen.setdefault("on_wait", []).append((work, change))

    @hookimpl
    def on_recovery(self, work, image_id, error):
        self.seen["on_recovery"] = (work, error)

    @hookimpl
    def periodic_jobs(self):
        self.seen["periodic_jobs"] = self.seen.get("periodic_jobs", 0) + 1


def test_every_hook_is_called_with_what_it_is_promised(make_glance_service):
    listener = Listener()
    glance = make_glance_service({"DEFAULT": {"threads": 1}}, hooks={"listener": lambda context: listener})
    session = glance.acting_as(MEMBER)

    session.imports.stage(image := new_image(session), b"data", size=4)
    session.tasks.wait(session.imports.start(image, "glance-direct").id)
    served = glance.acting_as(MEMBER, while_waiting=lambda: first.close())
    first = served.images.download(image)
    served.images.download(image).close()
    with session.images.download(image, offset=1) as data:
        assert data.read() == b"ATA"
    assert session.info.quotas()["own"] == Quota(limit=2, usage=1)
    session.images.update(image, name="new")
    session.members.add(image, "p2")
    session.images.delete(image)
    with glance._assembly.leases.take(Work.DELETE, image) as hold:
        hold.save(replace(hold.lease, seconds=-1))
    glance.recover()
    Client(make_app(glance)).get(f"/v2/images/{image}")
    glance.monitor.record(*(each for each in glance.monitor.series() if each.name == "own_total"), "a", value=2)
    glance.readiness()

    assert set(listener.seen) == set(members(HookSpecs))
    assert listener.seen == {
        "limit_usage": (MEMBER, 4, 4),
        "check_create": (MEMBER, "queued"),
        "check_stage": (MEMBER, "uploading", 4),
        "check_import": (MEMBER, "uploading"),
        "check_upload": (MEMBER, "importing", 4),
        "tap_stream": (MEMBER, "importing"),
        "open_download": (MEMBER, 1),
        "report_quotas": "p1",
        "on_event": threading.current_thread(),
        "check_update": (MEMBER, None, ["new"]),
        "check_share": (MEMBER, "p2"),
        "write_image": (MEMBER, "active", "deleted"),
        "check_delete": (MEMBER, "active", 4),
        "on_request": ("/v2/images/{image_id}", 404, "p1"),
        "on_request_end": (404, True),
        "on_serving": [("/v2/images/{image_id}", 1), ("/v2/images/{image_id}", -1)],
        "on_record": ("own_total", ("a",), 2),
        "metric_series": True,
        "readiness_checks": True,
        "on_store_call": ("local", "delete", None),
        "on_recovery": ("delete", None),
        "on_wait": [("download", 1), ("download", -1)],
        "periodic_jobs": 1,
    }


def test_the_fixture_turns_on_the_plugins_that_it_is_given(make_glance_service):
    inspection = SimpleNamespace(feed=len, finish=lambda: Findings(virtual_size=42))
    glance = make_glance_service(
        inspectors={"mine": lambda context: SimpleNamespace(begin=lambda request: inspection)},
        policy_engines={"mine": lambda context: SimpleNamespace(decide=lambda who, what, on: [True] * len(on))},
        routes={"mine": lambda context: [Route("GET", "/v2/mine", lambda *_: Response("mine"))]},
    )
    nobody = glance.acting_as(Caller(project_id="p1"))

    assert nobody.images.upload(new_image(nobody), b"data").virtual_size == 42
    assert Client(make_app(glance)).get("/v2/mine").text == "mine"


def test_a_hook_that_is_both_installed_and_given_runs_once(install, make_glance_service):
    source = """
        from glance_core.ports import hookimpl
        calls = []
        class Hook:
            def __init__(self, context): pass
            @hookimpl
            def check_create(self): calls.append(1)
    """
    install(source, "[glance_core.hooks]\npackaged = sample_plugin:Hook")
    import sample_plugin

    new_image(make_glance_service(hooks={"given": sample_plugin.Hook}).as_admin())

    assert sample_plugin.calls == [1]


def test_the_fixtures_keep_values_as_given_and_stay_off_other_databases(make_glance_plugin, monkeypatch, request):
    monkeypatch.setenv("OS_DATABASE__CONNECTION", "no-such-driver://")
    text = "$HOME é\n[section]"

    options = make_glance_plugin(lambda context: context.options([cfg.StrOpt("own")]), own=text)

    assert options.own == text
    assert list(request.getfixturevalue("glance_service").as_admin().images.list()) == []


def test_an_unknown_kind_of_plugin_is_refused(make_glance_service):
    with pytest.raises(TypeError, match="store is no kind of plugin; there is: stores"):
        make_glance_service(store={})


def test_an_inspector_may_refuse_what_is_declared(make_glance_service):
    session = make_glance_service(inspectors={"mine": lambda context: SimpleNamespace(begin=refuse)}).as_admin()

    with pytest.raises(Invalid, match="plugin's words"):
        session.images.upload(image := new_image(session), b"data")
    assert session.images.get(image).status == "queued"
