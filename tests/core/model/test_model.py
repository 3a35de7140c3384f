"""The model's pure rules."""

from datetime import UTC, datetime, timedelta
from itertools import product
from types import SimpleNamespace

import pytest

from glance_core import Caller, Edit, Image, Location, MemberStatus, Status, Task, TaskStatus, Visibility
from glance_core.errors import Conflict, Forbidden, Invalid, InvalidTransition
from glance_core.model import edits, import_lock, state_machine
from glance_core.model.image import Content
from glance_core.model.lease import Lease, Work
from glance_core.model.visibility import Viewer, can_see
from glance_core.work.undo import ROLLBACKS
from tests.support.listing_model import is_listed

NOW = datetime(2027, 1, 31, 12, tzinfo=UTC)
FORMATS = SimpleNamespace(disk_formats=["raw", "qcow2"], container_formats=["bare"])
UPLOAD_LEASE = Lease(id="lease", holder="worker", work=Work.UPLOAD, seconds=60)
CONTENT = Content(size=3, virtual_size=9, checksum="md5", fast_digest="0", os_hash_algo="sha512", os_hash_value="hash")
COPY = Location("file:///images/one")

ALLOWED = {
    "queued": "saving uploading importing active deleted",
    "saving": "active killed deleted queued",
    "uploading": "importing queued deleted",
    "importing": "active deleted queued",
    "active": "pending_delete deleted deactivated",
    "killed": "deleted",
    "pending_delete": "deleted active",
    "deleted": "",
    "deactivated": "active deleted",
}


def an_image(status="queued", **fields):
    fields = {"disk_format": "raw", "container_format": "bare", **fields}
    return Image(id="one", created_at=NOW, updated_at=NOW, status=Status(status), **fields)


def edited(image, *change):
    return edits.apply_edit(image, edits.checked_edit(Edit(*change), FORMATS))


@pytest.mark.parametrize("start", Status)
def test_a_status_changes_only_as_the_table_says(start):
    for end in Status:
        if end in ALLOWED[start].split():
            assert state_machine.move(an_image(start), end).status is end
        else:
            with pytest.raises(InvalidTransition, match=f"from {start} to {end} is not allowed"):
                state_machine.move(an_image(start), end)


@pytest.mark.parametrize("missing", ["disk_format", "container_format"])
@pytest.mark.parametrize(
    ("start", "end"), [*product(["queued"], ["saving", "importing", "active"]), ("uploading", "importing")]
)
def test_an_image_takes_data_only_with_both_formats(start, end, missing):
    with pytest.raises(Invalid, match=missing):
        state_machine.move(an_image(start, **{missing: None}), Status(end))


def test_staging_needs_no_formats():
    assert state_machine.move(an_image(disk_format=None), Status.UPLOADING).status == "uploading"


def test_going_back_to_queued_forgets_the_sizes():
    image = ROLLBACKS[Work.UPLOAD].reverted(an_image("saving", size=1, virtual_size=2), UPLOAD_LEASE, ())

    assert (image.status, image.size, image.virtual_size) == ("queued", None, None)


@pytest.mark.parametrize("status", sorted(set(Status) - {Status.SAVING}))
def test_only_a_running_upload_can_end(status):
    with pytest.raises(InvalidTransition):
        state_machine.finish_upload(an_image(status), CONTENT, COPY)
    assert ROLLBACKS[Work.UPLOAD].reverted(an_image(status), UPLOAD_LEASE, ()).status is status


@pytest.mark.parametrize(("field", "other"), [("size", 0), ("checksum", "other"), ("os_hash_value", "other")])
def test_data_must_agree_with_what_is_recorded(field, other):
    state_machine.check_same_content(an_image(**{field: getattr(CONTENT, field)}), CONTENT)
    with pytest.raises(Invalid, match=field):
        state_machine.check_same_content(an_image(**{field: other}), CONTENT)


@pytest.mark.parametrize(
    ("status", "locations", "keep_data", "expected"),
    [
        pytest.param("active", (COPY,), False, "deleted", id="at once"),
        pytest.param("active", (COPY,), True, "pending_delete", id="delayed"),
        pytest.param("deactivated", (COPY,), True, "pending_delete", id="delayed and deactivated"),
        pytest.param("queued", (), True, "deleted", id="nothing to keep"),
    ],
)
def test_removal(status, locations, keep_data, expected):
    assert state_machine.remove(an_image(status, locations=locations), keep_data=keep_data).status == expected


@pytest.mark.parametrize(
    ("status", "minutes"), [("processing", 60), ("success", 60), ("failure", 60), ("pending", 120)]
)
def test_import_lock_goes_stale_when_its_task_falls_silent(status, minutes):
    task = Task(id="t", type="import", status=TaskStatus(status), owner="p1", created_at=NOW, updated_at=NOW)
    limit = NOW + timedelta(minutes=minutes)

    assert not import_lock.is_stale(task, now=limit - timedelta(seconds=1))
    assert import_lock.is_stale(task, now=limit)


def test_import_lock_of_a_missing_task_is_stale():
    assert import_lock.is_stale(None, now=NOW)


def test_import_lock_has_one_holder():
    first = import_lock.acquire(an_image(properties={"a": "b"}), "first")
    with pytest.raises(Conflict, match="first"):
        import_lock.acquire(first, "second")
    second = import_lock.acquire(first, "second", stale_holder="first")
    with pytest.raises(Conflict, match="second"):
        import_lock.acquire(second, "third", stale_holder="first")

    assert import_lock.release(second, "first") == second
    assert import_lock.release(second, "second").properties == {"a": "b"}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        pytest.param(("set", "new", "2"), {"old": "1", "new": "2"}, id="set adds"),
        pytest.param(("set", "old", "2"), {"old": "2"}, id="set overwrites"),
        pytest.param(("add", "n" * 255, ""), {"old": "1", "n" * 255: ""}, id="longest name"),
        pytest.param(("replace", "old", "v" * 65_535), {"old": "v" * 65_535}, id="longest value"),
        pytest.param(("remove", "old"), {}, id="remove"),
    ],
)
def test_property_edits(change, expected):
    assert edited(an_image(properties={"old": "1"}), *change).properties == expected


@pytest.mark.parametrize(
    ("name", "value", "stored"),
    [
        pytest.param("name", "n" * 255, "n" * 255, id="longest name"),
        pytest.param("name", None, None, id="no name"),
        pytest.param("min_ram", 2**31 - 1, 2**31 - 1, id="largest number"),
        pytest.param("min_disk", 2.0, 2, id="whole float"),
        pytest.param("tags", ["a", "b", "a"], {"a", "b"}, id="repeated tag"),
        pytest.param("owner", "", None, id="empty owner"),
        pytest.param("visibility", "public", Visibility.PUBLIC, id="visibility"),
    ],
)
def test_field_edits(name, value, stored):
    assert getattr(edited(an_image(name="before", owner="p1"), "set", name, value), name) == stored


REFUSED_EDITS = {
    "add of a present property": (("add", "old", "2"), Conflict),
    "replace of an absent property": (("replace", "new", "2"), Conflict),
    "removal of an absent property": (("remove", "new"), Conflict),
    "removal of a field": (("remove", "name"), Forbidden),
    "read-only field": (("set", "status", "active"), Forbidden),
    "digest": (("set", "os_hash_value", "00"), Forbidden),
    "reserved name": (("set", "deleted", "1"), Forbidden),
    "the import lock": (("remove", "os_glance_import_task"), Forbidden),
    "unknown op": (("move", "old", "2"), Invalid),
    "name too long": (("set", "name", "n" * 256), Invalid),
    "property name too long": (("set", "n" * 256, "v"), Invalid),
    "tag too long": (("set", "tags", ["t" * 256]), Invalid),
    "one string for tags": (("set", "tags", "lts"), Invalid),
    "NUL": (("set", "name", "a\0"), Invalid),
    "four-byte character": (("set", "old", "\U0001f600"), Invalid),
    "lone surrogate": (("set", "old", "\ud83d"), Invalid),
    "number for text": (("set", "old", 1), Invalid),
    "negative number": (("set", "min_ram", -1), Invalid),
    "number too large": (("set", "min_ram", 2**31), Invalid),
    "fraction": (("set", "min_ram", 1.5), Invalid),
    "flag for a number": (("set", "min_ram", True), Invalid),
    "text for a flag": (("set", "protected", "true"), Invalid),
    "unknown format": (("set", "disk_format", "vmdk"), Invalid),
    "unknown visibility": (("set", "visibility", "all"), Invalid),
}


@pytest.mark.parametrize(("change", "error"), REFUSED_EDITS.values(), ids=REFUSED_EDITS)
def test_refused_edits(change, error):
    with pytest.raises(error):
        edited(an_image(properties={"old": "1"}), *change)


@pytest.mark.parametrize("status", Status)
def test_formats_change_only_before_the_data_is_in(status):
    if status in ("queued", "importing"):
        assert edited(an_image(status), "set", "disk_format", "qcow2").disk_format == "qcow2"
    else:
        with pytest.raises(Forbidden):
            edited(an_image(status), "set", "disk_format", "qcow2")


EVERY = "public community shared private"
VIEWS = {
    # viewer, its membership, what it gets by id, its default list, its list with visibility=all
    "owner": (Viewer("p1", False), None, EVERY, EVERY, EVERY),
    "admin": (Viewer("p0", True), None, EVERY, "public shared private", EVERY),
    "stranger": (Viewer("p2", False), None, "public community", "public", "public community"),
    "no project": (Viewer(None, False), None, "public community", "public", "public community"),
    "pending": (Viewer("p2", False), "pending", "public community shared", "public", "public community"),
    "rejected": (Viewer("p2", False), "rejected", "public community shared", "public", "public community"),
    "accepted": (Viewer("p2", False), "accepted", "public community shared", "public shared", EVERY[:-8]),
}


@pytest.mark.parametrize(("viewer", "membership", "by_id", "by_default", "in_all"), VIEWS.values(), ids=VIEWS)
def test_who_sees_what(viewer, membership, by_id, by_default, in_all):
    images = [an_image(owner="p1", visibility=visibility) for visibility in Visibility]
    status = membership and MemberStatus(membership)

    def listed(asked):
        return {
            i.visibility for i in images if is_listed(viewer, i, status, visibility=asked, member_status="accepted")
        }

    assert {i.visibility for i in images if can_see(viewer, i, lambda project: bool(status))} == set(by_id.split())
    assert listed(None) == set(by_default.split())
    assert listed("all") == set(in_all.split())
    assert listed("community") == {"community"}


def test_a_caller_keeps_roles_in_lower_case_and_its_token_out_of_sight():
    caller = Caller(roles=["Member"], token="s3cret")

    assert caller.roles == {"member"}
    assert "s3cret" not in repr(caller) + repr(Location("s3://key:s3cret@host/bucket"))
    with pytest.raises(TypeError):
        Caller(roles="admin")
