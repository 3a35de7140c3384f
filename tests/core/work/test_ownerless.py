"""An image with no owner is nobody's."""

import pytest

from glance_core import Caller
from glance_core.errors import Forbidden, NotFound

ROLES = {"member", "reader"}


@pytest.mark.parametrize("project", ["p2", None, "", "None"])
@pytest.mark.parametrize("visibility", ["private", "shared"])
def test_only_admins_reach_a_closed_image_with_no_owner(glance, stored, visibility, project):
    admin, stranger = glance.as_admin().images, glance.acting_as(Caller(project_id=project, roles=ROLES))
    image = stored(admin, b"data", owner=None, visibility=visibility)

    for ask in (stranger.images.get, stranger.images.download, stranger.members.list, stranger.tasks.of_image):
        with pytest.raises(NotFound):
            ask(image)
    assert list(stranger.images.list(visibility="all")) == []
    assert admin.get(image).owner is None


def test_an_image_with_no_owner_can_be_shared_or_published(glance, member):
    admin = glance.as_admin()
    shared, public = admin.images.create(owner=""), admin.images.create(owner=None, visibility="public")
    admin.members.add(shared, "p1")

    assert [member(glance).images.get(each) for each in (shared, public)] == [shared, public]


@pytest.mark.parametrize("project", [None, ""])
def test_a_member_with_no_project_creates_nothing(glance, project):
    with pytest.raises(Forbidden):
        glance.acting_as(Caller(project_id=project, roles=ROLES)).images.create()


@pytest.mark.parametrize(("given", "owner"), [({}, "p0"), ({"owner": "p3"}, "p3"), ({"owner": None}, None)])
def test_the_image_of_an_admins_import_task_is_closed_to_other_projects(session, member, origin, given, owner):
    admin = member(session.glance, "p0", ["admin"])
    request = {"import_from": origin.serve("/disk", b"data"), "image_properties": {"disk_format": "raw", **given}}

    image = admin.tasks.wait(admin.tasks.create("import", request)).result["image_id"]

    assert admin.images.get(image).owner == owner
    with pytest.raises(NotFound):
        session.images.download(image)
