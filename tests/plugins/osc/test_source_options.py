import argparse

import pytest
from osc_lib.exceptions import CommandError

from glance_plugins.osc.families import source_options

PRESET = {"preset": "a", "mirror": "m", "properties": {"x": "1"}, "paused": True}
SIGNED = {"type": "checksums", "url": "u", "file": "f", "keys": ["k"]}


def changes(options, present):
    source_options.add_to(parser := argparse.ArgumentParser())
    return source_options.changes(parser.parse_args(options.split()), lambda: present)


@pytest.mark.parametrize(
    ("options", "present", "source"),
    [
        ("--preset a", None, {"preset": "a"}),
        ("--preset a", PRESET, PRESET),
        ("--preset b", PRESET, {"preset": "b", "paused": True}),
        ("--resume --property y=a=b", PRESET, PRESET | {"paused": False, "properties": {"x": "1", "y": "a=b"}}),
        ("--checksums v --signature s", SIGNED, SIGNED | {"url": "v", "signature": "s"}),
        ('--source {"preset":"b"} --disk-format raw', SIGNED, {"preset": "b", "disk_format": "raw"}),
        ("--no-source", SIGNED, None),
    ],
)
def test_options_are_laid_over_the_present_source(options, present, source):
    assert changes(options, present) == {"source": source}


def test_without_options_the_source_is_not_sent():
    assert changes("", SIGNED) == {}


@pytest.mark.parametrize(
    ("options", "present", "cause"),
    [
        ("--pause", None, "has no source"),
        ("--checksums u", PRESET, "needs --file"),
        ("--no-source --pause", PRESET, "cannot go with"),
        ("--preset a", SIGNED, "checks signatures"),
    ],
)
def test_options_that_would_not_do_what_they_say_are_refused(options, present, cause):
    with pytest.raises(CommandError, match=cause):
        changes(options, present)
