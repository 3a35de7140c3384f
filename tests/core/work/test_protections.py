"""Property protections, with roles and with policy rules."""

import pytest

from glance_core import Caller, Edit
from glance_core.errors import ConfigError, Conflict, Forbidden
from tests.support.config import open_glance

RULES = """\
[^billing_[a-z]+$]
create = {billing}
read = @
update = {billing}
delete = !

[^secret]
create = {billing}
read = {billing}
update = {billing}
delete = {billing}

[^free]
create = @
read = @
update = @
delete = @
"""
PROPERTIES = {"billing_code": "1", "secret": "2", "free": "3"}
OPEN = "create = @\nread = @\nupdate = @\n"


def options(rule_format):
    return {"DEFAULT": {"property_protection_file": "protections.ini", "property_protection_rule_format": rule_format}}


@pytest.fixture(scope="module", params=["roles", "policies"])
def glance(request, tmp_path_factory):
    billing = "Billing, auditor" if request.param == "roles" else "May_Bill"
    files = {"protections.ini": RULES.format(billing=billing), "policy.yaml": '"May_Bill": "role:billing"'}
    with open_glance(tmp_path_factory.mktemp("protections"), options(request.param), files=files) as service:
        yield service


@pytest.fixture
def clerk(glance):
    return glance.acting_as(Caller(project_id="p1", roles={"member", "reader", "billing"})).images


def test_an_unreadable_property_is_neither_shown_nor_found_nor_lost(images, clerk):
    image = clerk.create(properties=PROPERTIES).id
    readable = {"billing_code": "1", "free": "3"}

    assert images.update(image, name="renamed").properties == readable
    assert images.get(image).properties == images.page(id=image).items[0].properties == readable
    assert not images.page(properties={"secret": "2"}).items
    assert clerk.page(id=image, properties={"secret": "2"}).items[0].properties == PROPERTIES


EDITS = {
    # the edit, and its error for a plain member and for the clerk
    "create": (("add", "billing_new", "x"), Forbidden, None),
    "update": (("replace", "billing_code", "x"), Forbidden, None),
    "delete, granted to nobody": (("remove", "billing_code"), Forbidden, Forbidden),
    "overwrite the unreadable": (("set", "secret", "x"), Forbidden, None),
    "replace the unreadable": (("replace", "secret", "x"), Conflict, None),
    "remove the unreadable": (("remove", "secret"), Conflict, None),
    "open to all": (("set", "free", "x"), None, None),
    "no section matches": (("add", "other", "x"), Forbidden, Forbidden),
}


@pytest.mark.parametrize(("change", "member_error", "clerk_error"), EDITS.values(), ids=EDITS)
def test_edits(images, clerk, change, member_error, clerk_error):
    for actor, error in ((images, member_error), (clerk, clerk_error)):
        image = clerk.create(properties=PROPERTIES).id
        if error:
            with pytest.raises(error):
                actor.edit(image, [Edit(*change)])
        else:
            actor.edit(image, [Edit(*change)])
        assert (clerk.get(image).properties == PROPERTIES) is bool(error)


def test_creation_is_protected_too(images):
    with pytest.raises(Forbidden, match="billing_code"):
        images.create(properties={"billing_code": "1"})


BAD_FILES = {
    "missing operation": ("roles", f"[.*]\n{OPEN}", "delete is missing"),
    "bad expression": ("roles", f"[(]\n{OPEN}delete = @", "not a regular expression"),
    "anyone and nobody": ("roles", f"[.*]\n{OPEN}delete = @,!", "contradict"),
    "comment after a value": ("roles", f"[.*]\n{OPEN}delete = admin # why", "comment"),
    "quotes": ("roles", f'[.*]\n{OPEN}delete = "admin"', "quotes"),
    "no section": ("roles", OPEN, "no section headers"),
    "section twice": ("roles", f"[a]\n{OPEN}delete = @\n[a]\n", "already exists"),
    "two policy rules": ("policies", f"[.*]\n{OPEN}delete = one, two", "one policy rule"),
}


@pytest.mark.parametrize(("rule_format", "text", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_stops_start_up(make_glance, rule_format, text, cause):
    with pytest.raises(ConfigError, match=rf"\A.*protections\.ini: .*{cause}.*\Z"):
        make_glance(options(rule_format), files={"protections.ini": text})


def test_a_missing_file_stops_start_up(make_glance):
    with pytest.raises(ConfigError, match=r"glance-api\.conf: \[DEFAULT\] property_protection_file: no file"):
        make_glance(options("roles"))
