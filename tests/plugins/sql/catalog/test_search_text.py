"""`contains` finds the same names on every database."""

import itertools
import random
import string
from datetime import timedelta

import pytest

from glance_core import Filter, MemberStatus, Visibility
from glance_core.errors import Invalid
from glance_core.model.visibility import Viewer
from glance_plugins.sql.catalog.images import search, search_indexed
from tests.plugins.sql.records import NOON, add_image, find, paged, share
from tests.support.listing_model import is_listed

NAMES = [
    "Debian",
    "DÉBIAN",
    "de\u0301bian",
    "Дебиан",
    "ΟΔΟΣ",
    "Straße",
    "İzmir",
    "ᲗᲑ",
    "镜像",
    "a b",
    "a\nb",
    "x" * 255,
]
FOUND = {
    "dEB": ["Debian"],
    "déb": ["DÉBIAN"],
    "BIAN": ["Debian", "DÉBIAN", "de\u0301bian"],
    "дЕБ": ["Дебиан"],
    "οδος": ["ΟΔΟΣ"],
    "δοσ": ["ΟΔΟΣ"],
    "οδός": [],
    "STRAẞE": ["Straße"],
    "strasse": [],
    "strase": [],
    "İZ": ["İzmir"],
    "iz": [],
    "თბ": ["ᲗᲑ"],
    "像": ["镜像"],
    " ": ["a b"],
    "n ": [],
    "\n": ["a\nb"],
    "X" * 255: ["x" * 255],
    "X" * 60_000: [],
    "\x00": [],
    "Deb\x00": [],
    "\N{PENGUIN}": [],
    "\ud800": [],
    "": NAMES,
}


def names_with(repository, text):
    return sorted(image.name for image in find(repository, Filter("name", "contains", text)))


def test_case_is_ignored_in_every_script_and_accents_count(repository):
    for name in [*NAMES, None]:
        add_image(repository, name=name)

    assert {text: names_with(repository, text) for text in FOUND} == {text: sorted(FOUND[text]) for text in FOUND}


def test_no_character_is_special(repository):
    texts = [*string.punctuation, "[a]", "[^a]", ".*", "\\d", "\\%", "\\\\", "(?i)", "***=", "a{1}", "\\Q", "%s", ":n"]
    names = [f"a{text}1" for text in texts]
    for name in names:
        add_image(repository, name=name)

    for text in texts:
        assert names_with(repository, text) == sorted(name for name in names if text.lower() in name.lower()), text


def test_an_image_is_found_by_the_whole_parameter_as_its_name(api):
    image = api.create(name="contains:x")

    assert api.listed("name=contains:x") == api.listed("name=eq:contains:x") == [image]


@pytest.mark.parametrize(
    "condition", [("name", "contains", ["a"]), ("name", "contains", None), ("id", "contains", "a")]
)
def test_only_a_name_is_searched_and_only_for_a_string(images, condition):
    with pytest.raises(Invalid):
        images.page(Filter(*condition))


@pytest.fixture
def near_horizon(monkeypatch):
    monkeypatch.setattr(search_indexed, "HORIZON", 8)
    search._horizon.cache_clear()
    yield
    search._horizon.cache_clear()


def test_pages_are_the_same_within_the_horizon_and_beyond_it(repository, near_horizon):
    rng, images, memberships = random.Random(1), [], {}
    for number in range(60):
        image = add_image(
            repository,
            id=f"{rng.getrandbits(64):016x}",
            name=rng.choice(["often"] * 4 + ["seldom"]),
            owner=rng.choice(["p1", "p2"]),
            visibility=rng.choice(list(Visibility)),
            created_at=NOON + timedelta(seconds=rng.randrange(25)),
        )
        images.append(image)
        if number % 2:
            memberships[image.id] = share(repository, image, "p1", MemberStatus.ACCEPTED).status
    viewers = [Viewer("p1", is_admin) for is_admin in (False, True)]

    for viewer, text, direction in itertools.product(viewers, ["often", "seldom", "e"], ["asc", "desc"]):
        asked = {"visibility": None, "member_status": "accepted"}
        listed = [
            each for each in images if text in each.name and is_listed(viewer, each, memberships.get(each.id), **asked)
        ]
        listed.sort(key=lambda each: (each.created_at, each.id), reverse=direction == "desc")
        filters = [Filter("name", "contains", text), Filter("os_hidden", "eq", False)]
        asked |= {"viewer": viewer, "sort": ("created_at", direction), "limit": 3}

        assert (
            paged(lambda after, filters=filters, asked=asked: find(repository, *filters, after=after, **asked))
            == listed
        )
