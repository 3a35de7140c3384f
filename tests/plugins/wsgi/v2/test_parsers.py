"""Ranges, list filters and JSON patches mean what a simple model of them says."""

import operator
from datetime import datetime, timedelta, timezone
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glance_plugins.wsgi import make_app
from tests.support.client import Client
from tests.support.config import open_glance

DATA = bytes(range(40))
NAMES = ["plain", "a,b", 'say "hi"', "debian:13", "in:x", "back\\slash", "é"]
POSITIONS = st.none() | st.integers(0, len(DATA) + 2) | st.just(10**30)
COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le, "neq": operator.ne}
few = settings(max_examples=50)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with open_glance(tmp_path_factory.mktemp("parsers")) as glance:
        yield Client(make_app(glance))


@pytest.fixture(scope="module")
def active(api):
    return api.uploaded(DATA)


@pytest.fixture(scope="module")
def named(api):
    return [api.show(api.uploaded(bytes(size), name=name, tags=["named"])) for size, name in enumerate(NAMES, 1)]


@settings(max_examples=100)
@given(first=POSITIONS, last=POSITIONS, form=st.sampled_from(["bytes={}-{}", "Bytes = {} - {}"]))
def test_a_range_is_a_slice(api, active, first, last, form):
    suffix = DATA[-last:] if last else b""
    wanted = suffix if first is None else DATA[first : None if last is None else last + 1]

    answer = api.download(active, {"Range": form.format(*("" if each is None else each for each in (first, last)))})

    assert answer.status == (206 if wanted else 416)
    if wanted:
        assert (answer.body, answer.headers["Content-Range"]) == (wanted, f"bytes {wanted[0]}-{wanted[-1]}/40")


@few
@given(st.text("bytes=-, 019/*+", max_size=8))
def test_any_range_gives_the_bytes_that_it_names_or_a_client_error(api, active, text):
    answer = api.download(active, {"Range": f"bytes={text}"})

    assert answer.status in (206, 400, 416)
    assert answer.status != 206 or answer.body in DATA


@few
@given(names=st.lists(st.sampled_from([*NAMES, "absent"]), min_size=1), low=st.integers(0, 4), high=st.integers(3, 8))
def test_filters_select_what_meets_them_all(api, named, names, low, high):
    items = ",".join('"{}"'.format(name.replace("\\", "\\\\").replace('"', '\\"')) for name in names)

    listed = api.listed(urlencode({"tag": "named", "name": f"in:{items}", "size_min": low, "size_max": high}))

    assert set(listed) == {each["id"] for each in named if each["name"] in names and low <= each["size"] <= high}


@few
@given(op=st.sampled_from(sorted(COMPARISONS)), seconds=st.integers(-1, 1), minutes=st.integers(-720, 840))
def test_a_time_means_the_same_in_any_zone(api, named, op, seconds, minutes):
    times = {each["id"]: datetime.fromisoformat(each["created_at"]) for each in named}
    moment = (min(times.values()) + timedelta(seconds=seconds)).astimezone(timezone(timedelta(minutes=minutes)))

    listed = api.listed(urlencode({"tag": "named", "created_at": f"{op}:{moment.isoformat()}"}))

    assert set(listed) == {image for image, time in times.items() if COMPARISONS[op](time, moment)}


KEYS = ["a", "a/b", "~", "~1", "é"]
STEPS = st.tuples(
    st.sampled_from(["add", "add", "replace", "remove"]), st.sampled_from(KEYS), st.text("xé/", max_size=3)
)


@few
@given(st.lists(STEPS, min_size=1, max_size=5))
def test_a_patch_applies_in_order_and_whole_or_not_at_all(api, steps):
    image, model, is_possible = api.create(a="first"), {"a": "first"}, True
    operations = []
    for op, key, value in steps:
        operations.append({"op": op, "path": "/" + key.replace("~", "~0").replace("/", "~1"), "value": value})
        is_possible &= op == "add" or key in model
        model = {name: each for name, each in model.items() if name != key} | ({} if op == "remove" else {key: value})

    assert api.patch(image, *operations).status == (200 if is_possible else 409)
    shown = {key: value for key, value in api.show(image).items() if key in KEYS}
    assert shown == (model if is_possible else {"a": "first"})
