import pytest

from glance_core import Caller
from glance_core.errors import ConfigError


def config(**options):
    return {
        "image_import_opts": {"image_import_plugins": "[inject_image_metadata]"},
        "inject_metadata_properties": options,
    }


def imported(glance, roles=(), **fields):
    session = glance.acting_as(Caller(project_id="p1", roles={"member", "reader", *roles}))
    image = session.images.create(**{"disk_format": "raw", "container_format": "bare", **fields})
    session.imports.stage(image.id, b"data")
    session.tasks.wait(session.imports.start(image.id, "glance-direct").id, 60)
    return session.images.get(image.id)


@pytest.mark.parametrize(
    ("ignored", "roles", "injected"),
    [
        pytest.param(None, [], True, id="member"),
        pytest.param(None, ["admin"], False, id="admin is exempt by default"),
        pytest.param("", ["admin"], True, id="nobody is exempt"),
        pytest.param("builder,Trusted", ["trusted"], False, id="any case"),
        pytest.param("[builder, trusted]", ["builder"], False, id="in brackets"),
        pytest.param("builder", ["build"], True, id="part of a name"),
    ],
)
def test_properties_are_injected_unless_a_role_is_exempt(make_glance, ignored, roles, injected):
    image = imported(make_glance(config(inject="origin:outside", ignore_user_roles=ignored)), roles)

    assert image.status == "active"
    assert image.properties.get("origin") == ("outside" if injected else None)


def test_injected_value_replaces_the_users_own(make_glance):
    glance = make_glance(config(inject=f"origin:outside,docs:http://example.test/a,{'n' * 255}:é"))

    image = imported(glance, properties={"origin": "inside", "os_distro": "debian"})

    expected = {"origin": "outside", "docs": "http://example.test/a", "n" * 255: "é", "os_distro": "debian"}
    assert expected.items() <= image.properties.items()


def test_failed_import_injects_nothing(make_glance):
    image = imported(make_glance(config(inject="origin:outside")), disk_format="qcow2")

    assert image.status == "queued"
    assert "origin" not in image.properties


@pytest.mark.parametrize(
    ("inject", "cause"),
    [
        pytest.param("os_glance_import_task:1", "reserved", id="the service's prefix"),
        pytest.param("OS_GLANCE_x:1", "reserved", id="the service's prefix in upper case"),
        pytest.param("deleted:x", "reserved", id="a reserved name"),
        pytest.param("visibility:public", "is a field", id="a field"),
        pytest.param("direct_url:x", "read-only", id="read-only"),
        pytest.param(f"{'n' * 256}:x", "256 characters; the limit is 255", id="long name"),
        pytest.param("\N{ROCKET}:x", "cannot store", id="unstorable name"),
        pytest.param("x:\N{ROCKET}", "cannot store", id="unstorable value"),
        pytest.param("origin", "", id="no value"),
    ],
)
def test_property_that_cannot_be_set_stops_start_up(make_glance, inject, cause):
    with pytest.raises(ConfigError, match=rf"\[inject_metadata_properties\] inject: .*{cause}"):
        make_glance(config(inject=inject))
