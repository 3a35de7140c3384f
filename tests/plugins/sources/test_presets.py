import hashlib
import lzma
from contextlib import closing
from types import SimpleNamespace

import pytest
import urllib3

from glance_core.errors import ConfigError, Invalid
from glance_core.testing._service import context_in
from glance_plugins.families import natural, presets
from tests.support.mirror import Mirror
from tests.support.programs import ROOT

OF_EVERY_SOURCE = ("disk_format", "min_disk", "min_ram", "properties")


@pytest.mark.parametrize("name", presets.names())
def test_a_preset_follows_its_upstream(origin, latest, name):
    mirror, seen = Mirror(origin, name), []
    settings = {key: value for key, value in presets.expanded(mirror.source).items() if key not in OF_EVERY_SOURCE}

    for number, corrupt in [(9, False), (10, False), (11, True), (9, False)]:
        mirror.publish(number, disk := b"disk %d" % number, corrupt=corrupt)
        seen.append(found := latest(**settings))
        data = urllib3.request("GET", found.url).data
        assert (hashlib.new(found.algorithm, data).hexdigest() == found.digest) is not corrupt
        assert corrupt or (lzma.decompress(data) if found.url.endswith(".xz") else data) == disk

    assert (mirror.downloads, seen[3]) == (4, seen[0])
    if not name.startswith("debian"):  # its list has no dated names
        assert natural(seen[0].version) < natural(seen[1].version) < natural(seen[2].version)


def test_a_preset_is_spelt_out():
    source = presets.expanded({"preset": "debian-13"})

    assert source.keys() == {"type", "url", "file", *OF_EVERY_SOURCE}
    assert source["url"] == "https://cloud.debian.org/images/cloud/trixie/latest/SHA512SUMS"
    assert source["properties"].items() >= {"os_distro": "debian", "os_version": "13"}.items()


def test_given_keys_win_and_leave_the_preset_alone():
    before = presets.expanded({"preset": "rocky-9"})
    given = {"min_disk": 20, "keys": "K", "properties": {"os_purpose": "minimal", "team": "a"}}

    source = presets.expanded({"preset": "rocky-9", "mirror": "http://m.invalid/rocky/", **given})

    url, properties = "http://m.invalid/rocky/9/images/x86_64/CHECKSUM", before["properties"] | given["properties"]
    assert source == before | given | {"url": url, "properties": properties}
    assert presets.expanded({"preset": "rocky-9"})["properties"]["os_purpose"] == "generic"
    assert presets.expanded(given) == given


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"preset": "Debian13"}, "no preset 'Debian13'. Did you mean debian-13"),
        ({"preset": ["debian-13"]}, "must be one of: debian-12"),
        ({"preset": "debian-13", "mirror": 7}, "mirror must be"),
        ({"preset": "debian-13", "mirror": "m.invalid"}, "mirror must be"),
        ({"preset": "debian-13", "mirror": "http://m.invalid/?a"}, "no query"),
        ({"preset": "debian-13", "properties": []}, "must be an object"),
    ],
)
def test_a_bad_preset_is_refused(source, cause):
    with pytest.raises(Invalid, match=cause):
        presets.expanded(source)


def test_the_manual_lists_every_preset():
    page = (ROOT / "docs/sources.md").read_text()

    assert [name for name in presets.names() if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    ("members", "cause"),
    [({}, "it lacks latest"), ({"latest": lambda settings: None}, r"its latest must take \(settings, checkpoint\)")],
)
def test_a_source_must_fit_its_port(tmp_path, members, cause):
    odd = {"sources": {"odd": lambda _: SimpleNamespace(check=print, **members)}}

    with closing(context_in(tmp_path, {}, odd)) as context, pytest.raises(ConfigError, match=f"is no Source: {cause}"):
        context.load("glance_families.sources", "odd")
