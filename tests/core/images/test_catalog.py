"""Records, listings, members and tasks, through the library."""

import uuid
from datetime import timedelta

import pytest

from glance_core import Caller, Edit, Filter, Task, TaskStatus
from glance_core.errors import Conflict, Forbidden, Invalid, LimitExceeded, NotFound
from glance_core.runtime.assembly import open_repository
from tests.support.config import open_glance

LIMITS = {"image_tag_quota": 2, "image_property_quota": 2, "image_member_quota": 2, "api_limit_max": 3}


@pytest.fixture(scope="module")
def glance(tmp_path_factory):
    with open_glance(tmp_path_factory.mktemp("catalog"), {"DEFAULT": LIMITS}) as service:
        yield service


def test_an_id_is_never_used_twice(images):
    image = images.create(id=str(uuid.uuid4()))
    images.delete(image.id)

    with pytest.raises(Conflict):
        images.create(id=image.id)


def test_only_an_admin_chooses_the_owner(glance, images):
    image = glance.as_admin().images.create(owner="p1")

    assert images.get(image.id).owner == "p1"
    with pytest.raises(Forbidden):
        images.create(owner="p2")
    with pytest.raises(Forbidden):
        images.update(image.id, owner="p2")


def test_a_misspelt_field_is_not_taken_for_a_property(images):
    with pytest.raises(Invalid, match="nmae"):
        images.create(nmae="x")
    with pytest.raises(Invalid, match="nmae"):
        images.update(images.create().id, nmae="x")
    with pytest.raises(Invalid, match="nmae"):
        images.list(nmae="x")


def test_edits_apply_all_or_not_at_all(images):
    image = images.create(name="before")

    with pytest.raises(Conflict):
        images.edit(image.id, [Edit("set", "name", "after"), Edit("remove", "absent")])

    assert images.get(image.id) == image


def test_quotas_of_tags_and_properties(images):
    image = images.create(tags=["a", "b"], properties={"a": "1", "b": "2"}).id
    images.add_tag(image, "a")
    images.edit(image, [Edit("add", "c", "3"), Edit("remove", "a")])

    for too_many in (
        lambda: images.create(tags=["a", "b", "c"]),
        lambda: images.create(properties=dict.fromkeys("abc", "")),
        lambda: images.add_tag(image, "c"),
        lambda: images.update(image, properties={"d": "4"}),
    ):
        with pytest.raises(LimitExceeded, match="Attempted: 3, Maximum: 2"):
            too_many()


def test_a_protected_image_keeps_its_data(glance, images, stored):
    image = stored(images, b"data", protected=True)

    with pytest.raises(Forbidden, match="protected"):
        glance.as_admin().images.delete(image)

    with images.download(image) as data:
        assert data.read() == b"data"


def test_a_read_only_caller_changes_nothing(glance, images, queued):
    image = queued(images, tags=["a"])
    session = glance.acting_as(Caller(project_id="p1", roles={"admin"}, read_only=True))

    for change in (
        session.images.create,
        lambda: session.images.update(image, name="x"),
        lambda: session.images.remove_tag(image, "a"),
        lambda: session.images.upload(image, b"data"),
        lambda: session.images.delete(image),
        lambda: session.members.add(image, "p2"),
    ):
        with pytest.raises(Forbidden, match="read-only"):
            change()


def test_a_deactivated_image_gives_its_data_to_admins_alone(glance, images, stored):
    image = stored(images, b"data")

    assert images.deactivate(image) == images.deactivate(image)
    assert (images.get(image).status, images.get(image).locations) == ("deactivated", ())
    with pytest.raises(Forbidden):
        images.download(image)
    glance.as_admin().images.download(image).close()
    assert images.reactivate(image).status == images.reactivate(image).status == "active"
    images.download(image).close()


def test_a_queued_image_has_no_activation_to_change(images, queued):
    for action in (images.deactivate, images.reactivate):
        with pytest.raises(Forbidden, match="queued"):
            action(queued(images))


@pytest.mark.parametrize("sort", [(), [("name", "asc")], [("size", "desc"), ("updated_at", "asc")]], ids=str)
def test_images_can_be_deleted_while_they_are_listed(glance, member, sort):
    images = member(glance, str(uuid.uuid4())).images
    created = [images.create(name=name).id for name in ("b", None, "a", "a", None, "c", "a")]
    seen = []

    for image in images.list(sort=sort):
        seen.append(image.id)
        images.delete(image.id)

    assert sorted(seen) == sorted(created)


def test_pages_follow_each_other(glance, member):
    images = member(glance, "pager").images
    for number in range(5):
        images.create(name=str(number), min_ram=number)
    query = {"sort": [("name", "asc")], "limit": 1000}

    first = images.page(Filter("min_ram", "neq", 1), **query)
    second = images.page(Filter("min_ram", "neq", 1), marker=first.next_marker, **query)

    assert [[image.name for image in page.items] for page in (first, second)] == [["0", "2", "3"], ["4"]]
    assert second.next_marker is None


def test_the_life_of_a_membership(glance, member):
    owner, guest, other = member(glance), member(glance, "guest"), member(glance, "other")
    image = owner.images.create().id
    with pytest.raises(NotFound):
        guest.images.get(image)

    assert owner.members.add(image, "guest").status == "pending"
    owner.members.add(image, "other")
    assert guest.images.get(image).id == image
    assert not list(guest.images.list())
    assert [each.id for each in guest.images.list(member_status="pending")] == [image]

    guest.members.update(image, "guest", status="accepted")
    assert [each.id for each in guest.images.list()] == [image]
    assert [each.member_id for each in other.members.list(image)] == ["other"]
    assert {each.member_id: each.status for each in owner.members.list(image)} == {
        "guest": "accepted",
        "other": "pending",
    }

    owner.members.remove(image, "guest")
    with pytest.raises(NotFound):
        guest.images.get(image)
    assert owner.members.add(image, "guest").status == "pending"


MEMBER_REFUSALS = {
    "added twice": ("p1", lambda members, image: members.add(image, "p2"), Conflict),
    "empty id": ("p1", lambda members, image: members.add(image, ""), Invalid),
    "over the quota": ("p1", lambda members, image: [members.add(image, id) for id in "ab"], LimitExceeded),
    "owner answers": ("p1", lambda members, image: members.update(image, "p2", status="accepted"), Forbidden),
    "not a member": ("p1", lambda members, image: members.remove(image, "p3"), NotFound),
    "unknown status": ("p2", lambda members, image: members.update(image, "p2", status="maybe"), Invalid),
    "member shares on": ("p2", lambda members, image: members.add(image, "p3"), Forbidden),
    "member leaves": ("p2", lambda members, image: members.remove(image, "p2"), Forbidden),
    "stranger looks": ("p3", lambda members, image: members.list(image), NotFound),
}


@pytest.mark.parametrize(("project", "action", "error"), MEMBER_REFUSALS.values(), ids=MEMBER_REFUSALS)
def test_member_refusals(glance, images, member, project, action, error):
    image = images.create().id
    member(glance).members.add(image, "p2")

    with pytest.raises(error):
        action(member(glance, project).members, image)


def test_members_lose_an_image_that_turns_private(glance, images, member):
    image = images.create().id
    member(glance).members.add(image, "p2")

    images.update(image, visibility="private")

    with pytest.raises(NotFound):
        member(glance, "p2").images.get(image)
    with pytest.raises(Forbidden):
        member(glance).members.list(image)


def test_tasks_are_seen_by_their_project_until_they_expire(make_glance, member):
    glance = make_glance(files={"policy.yaml": '"tasks_api_access": "role:member"'})
    own, admin, repository = member(glance), glance.as_admin(), glance.context.shared(open_repository)
    image, now = own.images.create().id, repository.now()
    rows = {"old": ("p1", 1), "expired": ("p1", -1), "foreign": ("p2", 1), "new": ("p1", None)}
    for number, (name, (owner, hours)) in enumerate(rows.items()):
        began = now - timedelta(days=9 - number)
        status, expiry = (TaskStatus.SUCCESS, now + timedelta(hours=hours)) if hours else (TaskStatus.PENDING, None)
        times = {"created_at": began, "updated_at": began, "expires_at": expiry}
        repository.tasks.add(Task(id=name, type="import", status=status, owner=owner, image_id=image, **times))

    def ids(session, **query):
        return [task.id for task in session.tasks.page(**query).items]

    assert ids(admin) == ["new", "foreign", "old"]
    assert ids(admin, sort=[("expires_at", "asc")], marker="old") == ["foreign", "new"]
    assert ids(admin, status="success", owner="p1") == ["old"]
    assert (ids(own), ids(own, owner="p2")) == (["new", "old"], [])
    assert own.tasks.page(limit=1).next_marker == "new"
    assert [task.id for task in own.tasks.of_image(image)] == ["old", "new"]
    for hidden in ("expired", "foreign"):
        with pytest.raises(NotFound):
            own.tasks.get(hidden)
        with pytest.raises(Invalid):
            own.tasks.page(marker=hidden)
    with pytest.raises(Forbidden):
        member(glance, roles=["reader"]).tasks.get("new")
