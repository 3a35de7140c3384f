"""Filters, order and pages of GET /v2/images."""

import hashlib
from datetime import UTC, datetime
from urllib.parse import parse_qsl, quote, urlencode

import pytest

from glance_core import Image, Status, Visibility
from glance_core.runtime.assembly import open_repository
from glance_plugins.wsgi import make_app
from tests.support.client import Client
from tests.support.config import open_glance

MD5 = hashlib.md5().hexdigest()
CATALOG = {
    "a": {
        "name": "beta",
        "size": 10,
        "status": Status.ACTIVE,
        "disk_format": "raw",
        "tags": {"x", "y"},
        "checksum": MD5,
    },
    "b": {
        "name": "alpha",
        "size": 20,
        "status": Status.ACTIVE,
        "disk_format": "qcow2",
        "tags": {"x"},
        "properties": {"os": "bsd"},
    },
    "c": {
        "name": None,
        "protected": True,
        "min_ram": 512,
        "container_format": "bare",
        "visibility": Visibility.PRIVATE,
    },
    "d": {"name": "beta", "owner": "p2", "visibility": Visibility.PUBLIC, "properties": {"os": "gnu"}},
    "e": {"name": "hidden", "os_hidden": True},
    "f": {"name": "community", "owner": "p2", "visibility": Visibility.COMMUNITY},
    "g": {"name": "foreign", "owner": "p2"},
}


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    """A service with the images of CATALOG, created a second apart from 12:00:00.5 on."""
    with open_glance(tmp_path_factory.mktemp("catalog")) as glance:
        for second, (image, fields) in enumerate(CATALOG.items()):
            time = datetime(2027, 1, 31, 12, 0, second, 500_000, UTC)
            record = Image(id=image, created_at=time, updated_at=time, **{"owner": "p1", **fields})
            glance.context.shared(open_repository).images.add(record)
        yield Client(make_app(glance))


LISTINGS = {
    "": "dcba",
    "name=beta": "da",
    "name=eq:beta": "da",
    'name=in:alpha,"beta"': "dba",
    "name=beta&name=alpha": "",
    "name=contains:A": "dba",
    "name=contains:ET": "da",
    "name=contains:": "dba",
    "name=contains:a&name=contains:L": "b",
    "name=contains:a&sort=name:asc": "bad",
    "name=contains:%00": "",
    "name=%25": "",
    "name=%00": "",
    "id=in:a,c,g": "ca",
    "status=active": "ba",
    "disk_format=in:raw,iso": "a",
    "container_format=bare": "c",
    "owner=p2": "d",
    f"checksum={MD5}": "a",
    "size_min=10&size_max=19": "a",
    "size_min=11&size_max=20": "b",
    "min_ram=512": "c",
    "protected=true": "c",
    "os_hidden=True": "e",
    "visibility=private": "c",
    "visibility=community": "f",
    "visibility=all": "fdcba",
    "tag=x": "ba",
    "tag=x&tag=y": "a",
    "os=bsd": "b",
    "os=bsd&os=gnu": "",
    "unknown=1": "",
    "created_at=2027-01-31T12:00:01Z": "b",
    "created_at=neq:2027-01-31T12:00:01Z": "dca",
    "created_at=gt:2027-01-31T12:00:01Z": "dc",
    "created_at=gte:2027-01-31T12:00:01Z": "dcb",
    "created_at=lt:2027-01-31T12:00:01Z": "a",
    "updated_at=lte:2027-01-31T12:00:01": "ba",
    "created_at=gte:2027-01-31T12:00:01.2Z": "dc",
    "created_at=eq:2027-01-31T13:00:01%2B01:00": "b",
    "created_at=eq:2027-01-31T13:00:01+01:00": "b",
    "created_at=gt:2027-01-31&created_at=lt:2027-01-31T12:00:02Z": "ba",
    "sort_dir=asc": "abcd",
    "sort=name": "dabc",
    "sort=name:asc": "cbad",
    "sort=name:asc,id:desc": "cbda",
    "sort=size:desc": "badc",
    "sort_key=status&sort_key=name&sort_dir=asc": "bacd",
    "sort_key=status&sort_key=name&sort_dir=asc&sort_dir=desc": "abdc",
    "marker=c": "ba",
}


@pytest.mark.parametrize(("query", "expected"), LISTINGS.items())
def test_a_listing_is_the_same_in_one_page_and_in_many(catalog, query, expected):
    assert "".join(catalog.listed(query)) == expected
    assert "".join(catalog.listed(f"{query}&limit=1")) == expected


@pytest.mark.parametrize(
    "query",
    [
        *("limit=-1", "limit=many", "limit=1.5", "marker=absent", "marker=g", "visibility=any", "member_status=x"),
        *("sort=tags", "sort=name:up", "sort=name&sort_key=id", "sort_key=name&sort_dir=asc&sort_dir=desc"),
        *("size_min=big", f"size_max={2**63}", "protected=yes", "os_hidden=1", "status=gt:active", 'id=in:"a"b'),
        *("created_at=today", "created_at=in:2027-01-31", "created_at=0001-01-01T00:00:00%2B01:00", "name=%ff"),
        *("changes-since=2027-01-31", "disk_format=contains:raw"),
        pytest.param("name=contains:a&" * 17, id="too many searches"),
        pytest.param("tag=a&" * 300, id="too many conditions"),
        pytest.param("id=in:" + "a," * 5001, id="too many choices"),
    ],
)
def test_a_bad_query_is_refused(catalog, query):
    assert catalog.get(f"/v2/images?{query}").status == 400


def test_links_keep_the_whole_query(catalog):
    query = [("name", "in:alpha,beta,a&b é"), ("tag", "x"), ("tag", "x"), ("limit", "1")]

    page = catalog.get(f"/v2/images?marker=c&{urlencode(query)}").json

    assert parse_qsl(page["first"].removeprefix("/v2/images?")) == query
    assert parse_qsl(page["next"].removeprefix("/v2/images?")) == [*query, ("marker", "b")]


def test_page_sizes(make_api):
    api = make_api({"DEFAULT": {"limit_param_default": 2, "api_limit_max": 3}})
    for _ in range(4):
        api.create()

    sizes = [len(api.get(f"/v2/images?{query}").json["images"]) for query in ("", "limit=0", f"limit={10**30}")]

    assert sizes == [2, 0, 3]


@pytest.mark.parametrize(
    "name",
    [
        *("debian:13.1", "eq:x", "in:a,b", "gt:1", "in:", "a,b", 'say "hi"', "back\\slash\\", " padded ", "a+b&c=d"),
        *("", "100%_", "é☃", "line\nbreak"),
        'in:5" disk',
    ],
)
def test_any_name_can_be_found(api, name):
    image, _ = api.create(name=name), api.create(name="another")
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')

    for text in (f"eq:{name}", f'in:"{escaped}",absent', name):
        assert api.listed(f"name={quote(text)}") == [image]


def test_an_unknown_status_matches_nothing_as_in_glance(api):
    image = api.create()

    assert (api.listed("status=actve"), api.listed("status=in:actve,queued")) == ([], [image])
