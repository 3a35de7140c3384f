import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from glance_core import Glance, Location, Status
from glance_core.errors import Conflict, Forbidden, Invalid, LimitExceeded, NotFound
from tests.support.client import ADMIN, until
from tests.support.config import STORES, data_files
from tests.support.disks import noise
from tests.support.origin import reply

DATA = noise(2_500_000)
LOCK = "os_glance_import_task"


def queued(session, disk_format="raw"):
    return session.images.create(disk_format=disk_format, container_format="bare").id


def staged(session, data=DATA):
    return session.imports.stage(queued(session), data).id


def finish(session, *arguments, **options):
    return session.tasks.wait(session.imports.start(*arguments, **options).id, timeout=30)


def break_store(tmp_path, name):
    shutil.rmtree(tmp_path / name)
    (tmp_path / name).touch()


def stores_of(image):
    return [location.store for location in image.locations]


def assert_ready_for_another_try(session, image_id, tmp_path):
    image = session.images.get(image_id)
    assert (image.status, image.size, image.checksum, image.locations) == (Status.QUEUED, None, None, ())
    assert LOCK not in image.properties
    assert not data_files(tmp_path)


@pytest.mark.parametrize("lanes", [1, 2, 5])
def test_staged_data_reaches_every_store_as_a_copy_of_its_own(make_session, tmp_path, lanes):
    session = make_session({"image_import_opts": {"max_parallel_stores": lanes}})
    image_id = staged(session)

    task = finish(session, image_id, "glance-direct", all_stores=True)

    image = session.images.get(image_id)
    assert (task.status, task.result) == ("success", {"image_id": image_id})
    assert (image.status, image.os_hash_value) == (Status.ACTIVE, hashlib.sha512(DATA).hexdigest())
    assert stores_of(image) == list(STORES)
    assert image.properties == {"os_glance_importing_to_stores": "", "os_glance_failed_import": ""}
    assert data_files(tmp_path) == {tmp_path / store / image_id for store in STORES}
    assert all(path.read_bytes() == DATA and path.stat().st_nlink == 1 for path in data_files(tmp_path))


def test_an_import_works_on_every_database(make_session, new_database, origin):
    session = make_session(database=new_database())
    image_id = queued(session)

    assert finish(session, image_id, "web-download", {"uri": origin.serve("/disk", DATA)}).status == "success"
    assert session.images.download(image_id).read() == DATA
    assert [task.status for task in session.tasks.of_image(image_id)] == ["success"]


def test_a_download_is_fetched_once_for_all_stores(session, origin):
    finish(session, queued(session), "web-download", {"uri": origin.serve("/disk", DATA)}, all_stores=True)

    assert len(origin.seen) == 1


def test_the_single_store_style_imports_too(make_session):
    session = make_session(stores=())

    task = finish(session, image_id := staged(session), "glance-direct")

    assert task.input["backend"] == [None]
    assert session.images.download(image_id).read() == DATA


def test_one_failed_store_undoes_all(session, tmp_path):
    image_id = staged(session)
    break_store(tmp_path, "store3")

    task = finish(session, image_id, "glance-direct", all_stores=True)

    assert task.status == "failure"
    assert "store3: The file store's folder is missing" in task.message
    assert session.images.get(image_id).properties["os_glance_failed_import"] == "store3"
    assert_ready_for_another_try(session, image_id, tmp_path)


@pytest.mark.parametrize(
    ("method", "threads", "named"),
    [
        ("glance-direct", 3, "store1,store2,store3"),
        ("web-download", 1, "store1,store2,store3"),
        ("web-download", 3, "store1,store2,store3"),
        ("copy-image", 3, "store3"),
    ],
)
def test_which_stores_an_undone_import_names_as_failed(make_api, origin, tmp_path, method, threads, named):
    api = make_api(
        {
            "DEFAULT": {"enabled_import_methods": f"[{method}]"},
            "image_import_opts": {"max_parallel_stores": threads},
            "import_filtering_opts": {"allowed_hosts": "[127.0.0.1]", "allowed_ports": "[]"},
        }
    ).acting_as(ADMIN)
    image = api.uploaded(DATA) if method == "copy-image" else api.create()
    if method == "glance-direct":
        api.upload(image, DATA, to="stage")
    break_store(tmp_path, "store3")

    body = {"method": {"name": method, "uri": origin.serve("/disk", DATA)}, "all_stores": True}
    assert api.call("POST", f"/v2/images/{image}/import", body).status == 202

    assert until(lambda: api.show(image)["os_glance_failed_import"]) == named


def test_a_task_records_the_body_without_the_store_of_the_header(api):
    api.upload(image := api.create(), DATA, to="stage")
    body = {"method": {"name": "glance-direct"}, "note": "nightly"}

    assert api.call("POST", f"/v2/images/{image}/import", body, {"X-Image-Meta-Store": "store2"}).status == 202

    (task,) = api.get(f"/v2/images/{image}/tasks").json["tasks"]
    assert (task["input"]["import_req"], task["input"]["backend"]) == (body, ["store2"])


def test_a_store_that_fails_at_its_commit_undoes_those_before_it(session, origin, tmp_path):
    image_id = queued(session)
    task = session.imports.start(image_id, "web-download", {"uri": origin.trickling("/slow", DATA)}, all_stores=True)
    until(lambda: len(data_files(tmp_path)) == 3)
    (stranger := tmp_path / "store3" / image_id).write_bytes(b"not ours")
    origin.released.set()

    assert "already holds" in session.tasks.wait(task.id).message
    assert data_files(tmp_path) == {stranger}


def test_failed_stores_can_be_tolerated(session, tmp_path):
    image_id = staged(session)
    break_store(tmp_path, "store1")

    task = finish(session, image_id, "glance-direct", all_stores=True, all_stores_must_succeed=False)

    image = session.images.get(image_id)
    assert (task.status, stores_of(image)) == ("success", ["store2", "store3"])
    assert image.properties["os_glance_failed_import"] == "store1"


@pytest.mark.parametrize(
    ("route", "disk_format", "reason"),
    [
        pytest.param(None, "raw", "answered 404 Not Found", id="missing"),
        pytest.param(lambda handler: reply(handler, DATA, cut=2_000_000), "raw", "failed", id="cut short"),
        pytest.param(b"<html>Please sign in</html>" * 100, "qcow2", "qcow2", id="not the format"),
        pytest.param(DATA + b"!", "raw", "size cap", id="too large"),
    ],
)
def test_a_failed_download_says_why_and_leaves_nothing(make_session, origin, tmp_path, route, disk_format, reason):
    session = make_session({"DEFAULT": {"image_size_cap": len(DATA)}})
    image_id = queued(session, disk_format)

    task = finish(session, image_id, "web-download", {"uri": origin.serve("/disk", route)})

    assert (task.status, reason in task.message) == ("failure", True), task.message
    assert_ready_for_another_try(session, image_id, tmp_path)


def test_every_copy_counts_against_the_storage_quota(make_session, tmp_path):
    session = make_session({"DEFAULT": {"user_storage_quota": 2 * len(DATA)}})

    assert "quota" in finish(session, staged(session), "glance-direct", all_stores=True).message
    assert finish(session, staged(session), "glance-direct", stores=STORES[:2]).status == "success"


def test_a_task_shows_no_secret_of_its_url(session, origin, caplog):
    url = origin.url.replace("//", "//ci:s3cret@") + "/missing?signature=s3cret"

    task = finish(session, queued(session), "web-download", {"uri": url})

    assert task.input["import_req"]["method"]["uri"] == origin.url + "/missing?***"
    assert "s3cret" not in task.message + caplog.text


def test_a_copy_is_verified_against_the_record(session, tmp_path):
    admin = session.glance.as_admin()
    image_id = session.images.upload(queued(session), DATA).id
    assert finish(admin, image_id, "copy-image", stores=["store2"]).status == "success"

    (tmp_path / "store1" / image_id).write_bytes(DATA[::-1])
    task = finish(admin, image_id, "copy-image", all_stores=True)

    assert "is damaged" in task.message
    image = session.images.get(image_id)
    assert (image.status, stores_of(image)) == (Status.ACTIVE, ["store1", "store2"])
    assert not list((tmp_path / "store3").iterdir())


def test_a_copy_needs_its_own_rule_and_something_to_do(session):
    admin, image_id = session.glance.as_admin(), staged(session)
    finish(session, image_id, "glance-direct", all_stores=True)

    with pytest.raises(Forbidden, match="copy_image"):
        session.imports.start(image_id, "copy-image", stores=["store2"])
    with pytest.raises(Invalid, match="already present at store 'store2'"):
        admin.imports.start(image_id, "copy-image", stores=["store2"])
    assert admin.imports.start(image_id, "copy-image", all_stores=True) is None


@pytest.mark.parametrize(
    ("method", "parameters", "options", "error"),
    [
        ("glance-download", {}, {}, Invalid),
        (["web-download"], {}, {}, Invalid),
        ("web-download", {}, {}, Invalid),
        ("web-download", {"uri": 5}, {}, Invalid),
        ("web-download", {"uri": "file:///etc/passwd"}, {}, Invalid),
        ("web-download", {"uri": "http://127.0.0.1/", "note": "x" * 70_000}, {}, Invalid),
        ("web-download", {"uri": "http://127.0.0.1/"}, {"stores": "store1"}, Invalid),
        ("web-download", {"uri": "http://127.0.0.1/"}, {"stores": []}, Invalid),
        ("web-download", {"uri": "http://127.0.0.1/"}, {"stores": ["store1"], "all_stores": True}, Invalid),
        ("web-download", {"uri": "http://127.0.0.1/"}, {"all_stores": "yes"}, Invalid),
        ("web-download", {"uri": "http://127.0.0.1/"}, {"stores": ["nowhere"]}, Conflict),
        ("glance-direct", {}, {}, Conflict),
    ],
)
def test_a_bad_request_changes_nothing(session, method, parameters, options, error):
    before = session.images.get(image_id := queued(session))

    with pytest.raises(error):
        session.imports.start(image_id, method, parameters, **options)
    assert session.images.get(image_id) == before
    assert session.tasks.of_image(image_id) == []


def test_one_of_many_racing_imports_wins(session, origin):
    image_id, url = queued(session), origin.trickling("/slow", DATA)

    def attempt(_):
        try:
            return session.imports.start(image_id, "web-download", {"uri": url})
        except Conflict:
            return None

    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(attempt, range(8)))

    assert [task.id for task in session.tasks.of_image(image_id)] == [winner.id]
    properties = session.images.get(image_id).properties
    assert (properties[LOCK], properties["os_glance_importing_to_stores"]) == (winner.id, "store1")
    origin.released.set()


def test_a_silent_task_loses_its_lock_and_cannot_finish(session, origin, tmp_path):
    image_id, tasks = queued(session), session.glance._assembly.repository.tasks
    slow = session.imports.start(image_id, "web-download", {"uri": origin.trickling("/slow", DATA)}, stores=["store2"])
    until(lambda: data_files(tmp_path))
    quick = {"uri": origin.serve("/quick", b"the second")}
    with pytest.raises(Conflict):
        session.imports.start(image_id, "web-download", quick)

    tasks.update(slow.id, lambda task: replace(task, updated_at=task.updated_at - timedelta(hours=1)))
    assert finish(session, image_id, "web-download", quick).status == "success"
    origin.released.set()
    session.glance.close()

    with Glance.from_config(tmp_path / "etc") as glance:
        assert glance.as_admin().tasks.wait(slow.id).status == "failure"
        assert data_files(tmp_path) == {tmp_path / "store1" / image_id}
        assert glance.as_admin().images.download(image_id).read() == b"the second"


def test_deleting_the_image_ends_its_import(session, origin, tmp_path):
    image_id = queued(session)
    task = session.imports.start(image_id, "web-download", {"uri": origin.trickling("/slow", DATA)})
    until(lambda: data_files(tmp_path))

    session.images.delete(image_id)

    assert session.tasks.wait(task.id, timeout=10).message == "The image was deleted."
    assert not data_files(tmp_path)


def test_closing_the_service_rolls_back_an_import_that_outlasts_the_timeout(session, origin, tmp_path):
    image_id = queued(session)
    task = session.imports.start(image_id, "web-download", {"uri": origin.trickling("/slow", DATA)})
    until(lambda: data_files(tmp_path))

    session.glance.close(timeout=0)

    with Glance.from_config(tmp_path / "etc") as glance:
        assert glance.as_admin().tasks.wait(task.id, timeout=0).message == "The service was shut down."
        assert_ready_for_another_try(glance.as_admin(), image_id, tmp_path)


def test_a_running_task_reports_progress(session, origin):
    task = session.imports.start(queued(session), "web-download", {"uri": origin.trickling("/slow", DATA)})

    until(lambda: f"of {len(DATA)} bytes" in session.tasks.wait(task.id, timeout=0).message)
    origin.released.set()


def test_data_that_is_still_being_staged_cannot_be_imported(session):
    image_id = queued(session)

    def source():
        yield DATA
        with pytest.raises(Conflict, match="not been staged completely"):
            session.imports.start(image_id, "glance-direct")
        with pytest.raises(Conflict):
            session.imports.stage(image_id, b"second")

    assert session.imports.stage(image_id, source()).size == len(DATA)


@pytest.mark.parametrize(
    ("options", "error"),
    [({"size": len(DATA) + 1}, Invalid), ({"digests": {"md5": "0" * 32}}, Invalid), ({"size": 1 << 50}, LimitExceeded)],
)
def test_a_refused_stage_leaves_nothing(session, tmp_path, options, error):
    image_id = queued(session)

    with pytest.raises(error):
        session.imports.stage(image_id, DATA, **options)
    assert_ready_for_another_try(session, image_id, tmp_path)


def test_deleting_a_staged_image_removes_its_data(session, tmp_path):
    session.images.delete(staged(session))

    assert not data_files(tmp_path)


def test_staging_needs_glance_direct(make_session):
    session = make_session({"DEFAULT": {"enabled_import_methods": "[web-download]"}})

    with pytest.raises(NotFound):
        staged(session)


def test_a_task_of_type_import_makes_its_image_or_none(session, origin):
    admin = session.glance.as_admin()
    described = {"name": "old way", "disk_format": "raw", "os_distro": "debian"}

    def run(url):
        return admin.tasks.wait(admin.tasks.create("import", {"import_from": url, "image_properties": described}).id)

    good = run(origin.serve("/disk", DATA))
    bad = run(f"{origin.url}/disk#sha256={'0' * 64}")

    assert (good.status, bad.status) == ("success", "failure")
    assert "does not match its checksum" in bad.message
    assert [(each.id, each.size, each.properties) for each in admin.images.list()] == [
        (good.result["image_id"], len(DATA), {"os_distro": "debian"})
    ]
    with pytest.raises(Invalid, match="not allowed"):
        run("http://127.0.0.2/disk")


@pytest.mark.parametrize("protected", [False, True])
def test_a_members_task_makes_an_image_of_their_project_or_none(make_session, origin, protected):
    session = make_session(files={"policy.yaml": 'tasks_api_access: "role:member"'})

    for disk_format in ("raw", "qcow2"):
        described = {"disk_format": disk_format, "protected": protected}
        task = session.tasks.create("import", {"import_from": origin.serve("/a", DATA), "image_properties": described})
        session.tasks.wait(task.id)

    made = [(each.status, each.owner, each.protected) for each in session.glance.as_admin().images.list()]
    assert made == [(Status.ACTIVE, "p1", protected)]


@pytest.mark.parametrize("successor", ["web-download", "location"])
@pytest.mark.parametrize("dead", ["glance-direct", "location"])
def test_a_task_inherits_nothing_from_the_dead_one_whose_lock_it_takes(make_session, origin, tmp_path, dead, successor):
    session = make_session({"DEFAULT": {"enabled_backends": "store1:file,web:http"}})
    if dead == "glance-direct":
        image_id, locations = staged(session), ()
        left = {"os_glance_stage_host": "http://node.test", "os_glance_importing_to_stores": "store1"}
    else:
        image_id, locations = queued(session), (Location(origin.url + "/unchecked", {"store": "web"}),)
        left = {"os_glance_hash_op_host": "http://node.test"}
    stranded = {"status": Status.IMPORTING, "locations": locations, "properties": left | {LOCK: "a missing task"}}
    session.glance._assembly.repository.images.update(image_id, lambda image: replace(image, **stranded))

    url = origin.serve("/disk", b"good")
    if successor == "location":
        session.tasks.wait(session.locations.add(image_id, url).id)
    else:
        finish(session, image_id, successor, {"uri": url})

    image = session.images.get(image_id)
    assert (len(image.locations), session.images.download(image_id).read()) == (1, b"good")
    assert not any(image.properties.values())
    assert not (tmp_path / "staging" / image_id).exists()


@pytest.mark.parametrize("disk_format", ["raw", "qcow2"])
def test_every_store_that_is_announced_has_its_outcome_announced(session, monkeypatch, disk_format):
    events = []
    monkeypatch.setattr(
        session.glance._assembly.hooks, "tell", lambda hook, event=None, **_: event and events.append(event)
    )
    image_id = session.imports.stage(queued(session, disk_format), DATA).id

    task = finish(session, image_id, "glance-direct", all_stores=True)

    told = [(event.name, event.details["store"], event.error) for event in events if "store" in event.details]
    begun = [("image.prepare", store, None) for store in STORES]
    assert told == begun + [("image.upload", store, task.message or None) for store in STORES]


def test_an_import_to_stores_in_parallel_records_the_virtual_size(make_session, queued):
    session = make_session({"image_import_opts": {"max_parallel_stores": 3}})
    session.imports.stage(image_id := queued(session.images), bytes(4096))

    session.tasks.wait(session.imports.start(image_id, "glance-direct", all_stores=True).id)

    assert session.images.get(image_id).virtual_size == 4096
