"""What the core tells a store, and what it does with the store's word on whose data a location is."""

import pytest

from glance_core import Caller, Edit
from glance_core.errors import Forbidden
from glance_core.ports import Stat
from glance_plugins.stores.file import FileStore


class Knowing(FileStore):
    def __init__(self, context):
        super().__init__(context)
        self.writes = []

    def create(self, request, /):
        self.writes.append(request)
        return super().create(request)

    def owns(self, url, /):
        return url.startswith("knowing://")

    def open(self, url, request, /):
        return super().open(self.find(url.removeprefix("knowing://"), request)[0].url, request)

    def stat(self, url, request, /):
        return Stat(size=4, image_id=url.removeprefix("knowing://"))


@pytest.fixture
def site(make_glance_service, tmp_path):
    made = []
    config = {"DEFAULT": {"show_multiple_locations": True}, "knowing": {"filesystem_store_datadir": tmp_path}}
    glance = make_glance_service(config, stores={"knowing": lambda context: made.append(Knowing(context)) or made[0]})
    images = glance.acting_as(Caller(project_id="p1", roles={"member", "reader"})).images
    image = images.upload(images.create(disk_format="raw", container_format="bare").id, b"data")
    return glance, made[0], image


def test_a_write_names_the_formats(site):
    (write,) = site[1].writes

    assert (write.disk_format, write.container_format) == ("raw", "bare")


@pytest.mark.parametrize(
    ("who", "allowed"),
    [
        pytest.param({"project_id": "p2"}, False, id="another tenant"),
        pytest.param({"project_id": "p1"}, False, id="the owner, who could get round protected and deactivated"),
        pytest.param({"project_id": "p2", "service_roles": {"service"}}, True, id="a service"),
        pytest.param({"project_id": "p2", "roles": {"admin", "member", "reader"}}, True, id="an admin"),
    ],
)
def test_only_admins_and_services_point_an_image_at_the_data_of_another(site, who, allowed):
    glance, _, first = site
    images = glance.acting_as(Caller(**{"roles": {"member", "reader"}, **who})).images
    second = images.create(disk_format="raw", container_format="bare").id
    edit = Edit("set", "locations", {"url": f"knowing://{first.id}", "metadata": {}})

    if allowed:
        assert images.edit(second, [edit]).size == 4
    else:
        with pytest.raises(Forbidden, match="another image's data"):
            images.edit(second, [edit])
        assert images.get(second).status == "queued"
