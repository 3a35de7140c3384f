"""A parameter of several segments in the middle of a path."""

import time

import pytest

from glance_core.errors import ConfigError
from glance_plugins.wsgi import Route, make_app
from glance_plugins.wsgi.http.routing import pattern

META = pattern("/files/{name*}/meta")


@pytest.mark.parametrize(("path", "name"), [("/files/a/meta", "a"), ("/files//a//b//meta", "a//b")])
def test_it_takes_the_segments_between(path, name):
    assert META.fullmatch(path)["name"] == name


@pytest.mark.parametrize("rest", ["/" * 8000 + "x", "/a" * 4000, "/a" + "/" * 8000 + "x"], ids=range(3))
def test_a_long_path_that_does_not_match_is_refused_quickly(rest):
    began = time.process_time()

    assert not META.fullmatch("/files" + rest)
    assert time.process_time() - began < 0.5


def test_two_of_them_stop_start_up(make_glance_service):
    route = Route("GET", "/files/{a*}/to/{b*}", lambda request, session, a, b: None)

    with pytest.raises(ConfigError, match="more than one"):
        make_app(make_glance_service(routes={"mine": lambda context: [route]}))
