"""Each veto is asked on every way to what it guards, after policy, and its refusal changes nothing."""

from types import SimpleNamespace

import pytest

from glance_core import Caller, Edit
from glance_core.errors import Forbidden, NotFound
from glance_core.ports import hookimpl
from tests.support.origin import LOOPBACK_ALLOWED

DATA = b"image data"


class Vetoes:
    refuses = None

    def __init__(self):
        self.asked = []

    def note(self, hook, detail):
        if hook == self.refuses:
            self.asked.append(detail)
            raise Forbidden("Not today.")

    @hookimpl
    def check_update(self, edits):
        self.note("update", edits)

    @hookimpl
    def check_delete(self, image):
        self.note("delete", image.id)

    @hookimpl
    def check_share(self, member_id):
        self.note("share", member_id)

    @hookimpl
    def check_upload(self, size):
        self.note("upload", size)


@pytest.fixture
def make_site(make_glance_service, tmp_path, origin, queued):
    def make(**options):
        vetoes, stores = Vetoes(), "local:file,other:file,web:http"
        config = {
            "DEFAULT": {"enabled_backends": stores, "show_multiple_locations": True, **options},
            "other": {"filesystem_store_datadir": tmp_path},
        }
        glance = make_glance_service(config | LOOPBACK_ALLOWED, hooks={"mine": lambda context: vetoes})
        session = glance.as_admin()
        active = session.images.upload(queued(session.images, tags=["old"]), DATA)
        return SimpleNamespace(
            vetoes=vetoes,
            glance=glance,
            session=session,
            active=active,
            queued=queued(session.images),
            url=origin.serve("/disk", DATA),
        )

    return make


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.mark.parametrize(
    ("change", "edits"),
    [
        pytest.param(lambda it, image: it.images.update(image, name="x"), [Edit("set", "name", "x")], id="update"),
        pytest.param(
            lambda it, image: it.images.edit(image, [Edit("add", "a", "b")]), [Edit("add", "a", "b")], id="edit"
        ),
        pytest.param(
            lambda it, image: it.images.add_tag(image, "new"), [Edit("set", "tags", {"old", "new"})], id="tag"
        ),
        pytest.param(lambda it, image: it.images.remove_tag(image, "old"), [Edit("set", "tags", set())], id="untag"),
        pytest.param(
            lambda it, image: it.images.deactivate(image), [Edit("set", "status", "deactivated")], id="status"
        ),
        pytest.param(
            lambda it, image: it.locations.remove(image, "other"), [Edit("remove", "locations", position=1)], id="copy"
        ),
    ],
)
def test_check_update_sees_every_change_of_a_user(site, change, edits):
    session = site.session
    session.tasks.wait(session.imports.start(site.active, "copy-image", stores=["other"]))
    before, site.vetoes.refuses = session.images.get(site.active), "update"

    with pytest.raises(Forbidden, match="Not today"):
        change(session, site.active)

    assert (site.vetoes.asked, session.images.get(site.active)) == ([edits], before)


@pytest.mark.parametrize("is_delayed", [False, True])
def test_check_delete_keeps_the_image_and_its_data(make_site, is_delayed):
    site = make_site(delayed_delete=is_delayed)
    site.vetoes.refuses = "delete"

    with pytest.raises(Forbidden, match="Not today"):
        site.session.images.delete(site.active)

    assert (site.vetoes.asked, site.session.images.download(site.active).read()) == ([site.active.id], DATA)


def test_check_share_keeps_the_member_out(site):
    site.vetoes.refuses = "share"

    with pytest.raises(Forbidden, match="Not today"):
        site.session.members.add(site.active, "p2")

    assert (site.vetoes.asked, site.session.members.list(site.active)) == (["p2"], [])


def test_no_veto_hears_of_what_policy_refuses(site):
    stranger, site.vetoes.refuses = site.glance.acting_as(Caller(project_id="p2", roles={"member", "reader"})), "delete"

    with pytest.raises(NotFound):
        stranger.images.delete(site.active)
    assert site.vetoes.asked == []


def patched(op, value):
    return lambda it, site: it.images.edit(
        site.queued, [Edit(op, "locations", value({"url": site.url, "metadata": {}}))]
    )


WAYS_IN = {
    "upload": lambda it, site: it.images.upload(site.queued, DATA, size=len(DATA)),
    "staged import": lambda it, site: it.imports.start(it.imports.stage(site.queued, DATA), "glance-direct"),
    "import by URL": lambda it, site: it.imports.start(site.queued, "web-download", {"uri": site.url}),
    "copy": lambda it, site: it.imports.start(site.active, "copy-image", stores=["other"]),
    "legacy task": lambda it, site: it.tasks.create(
        "import", {"import_from": site.url, "image_properties": {"disk_format": "raw"}}
    ),
    "added location": lambda it, site: it.locations.add(site.queued, site.url),
    "location with a hash": lambda it, site: it.locations.add(
        site.queued, site.url, os_hash_algo="md5", os_hash_value="0" * 32
    ),
    "location by PATCH": patched("add", dict),
    "locations by PATCH": patched("replace", lambda location: [location]),
    "further location": lambda it, site: it.images.edit(
        site.active, [Edit("add", "locations", {"url": site.url, "metadata": {}})]
    ),
}


@pytest.mark.parametrize("way_in", WAYS_IN.values(), ids=WAYS_IN)
def test_check_upload_guards_every_way_in(site, way_in):
    session, site.vetoes.refuses = site.session, "upload"

    try:
        message = session.tasks.wait(way_in(session, site)).message
    except Forbidden as error:
        message = str(error)

    assert (message, site.vetoes.asked) == ("Not today.", [len(DATA)])
    assert {(each.id, each.status, len(each.locations)) for each in session.images.list()} == {
        (site.active.id, "active", 1),
        (site.queued, "queued", 0),
    }
