import json
import tracemalloc
from contextlib import closing

import pytest

from glance_core.errors import Invalid
from glance_plugins.families import Published
from tests.support.origin import Origin, reply

A, B = "a" * 64, "b" * 64
STREAMS, STREAM = "/r/streams/v1/download.json", "/r/streams/stable.json"


def products(versions):
    return json.dumps({"products": {"other": 7, "p": {"versions": versions}}}).encode()


def version(**item):
    return {"items": {"disk1.img": {"path": "s/x.img", "sha256": A, **item}}}


def stream(location, release="44.1", sha256=A):
    artifact = {"release": release, "formats": {"qcow2.xz": {"disk": {"location": location, "sha256": sha256}}}}
    return json.dumps({"architectures": {"x86_64": {"artifacts": {"openstack": artifact}}}}).encode()


@pytest.fixture
def ubuntu(origin, latest):
    return lambda feed, **more: latest("simplestreams", **{"url": origin.serve(STREAMS, feed), "product": "p", **more})


@pytest.fixture
def coreos(origin, latest):
    return lambda feed, **more: latest("coreos", **{"url": origin.serve(STREAM, feed), **more})


@pytest.mark.parametrize(
    "saved",
    [
        lambda feed: feed,
        lambda feed: b"\xef\xbb\xbf" + feed + b"\r\n",
        lambda feed: feed.decode().encode("utf-16"),
        lambda feed: (
            b"-----BEGIN PGP SIGNED MESSAGE-----\r\nHash: SHA512\r\n\r\n%s\r\n"
            b"-----BEGIN PGP SIGNATURE-----\r\n\r\nAAAA\r\n-----END PGP SIGNATURE-----\r\n" % feed
        ),
    ],
)
def test_the_newest_version_that_has_the_item(origin, ubuntu, saved):
    feed = products({"1.10": version(sha256=A.upper()), "1.9": version(sha256=B), "2": {"items": {}}, "3": {}})

    assert ubuntu(saved(feed)) == Published(
        url=f"{origin.url}/r/s/x.img", algorithm="sha256", digest=A, version="1.10", disk_format="qcow2"
    )


def test_a_path_cannot_bring_a_fragment(origin, ubuntu):
    assert ubuntu(products({"1": version(path="x#sums=y")})).url == f"{origin.url}/r/x%23sums%3Dy"


@pytest.mark.parametrize(
    ("feed", "cause"),
    [
        (b"", "not valid JSON"),
        (b"\x89PNG\xff", "not valid JSON"),
        (products({"1": version()})[:-9], "not valid JSON"),
        (products({"1": version()}).replace(b"x.img", b"\xff"), "not valid JSON"),
        (b"\n<html>", "is a web page"),
        (b"-----BEGIN PGP SIGNED MESSAGE-----\n\n{", "cut short"),
        pytest.param(b'{"x":' + b"[" * 100_000, "nested too deeply", id="nested"),
        (b"[]", "Expected `object`, got `array`"),
        (b"{}", "has no 'products'"),
        (b'{"products": {}}', "'products' has no 'p'"),
        (products([]), "'versions' has an unexpected form"),
        (products({"1": {}}), "No version of 'p' has the item 'disk1.img'"),
        (products({"1": version(), "2": version(sha256=None)}), "no sha256 digest"),
        (products({"1": version(sha256="abc")}), "no sha256 digest"),
        (products({"1": version(path=7)}), "Expected `str`, got `int`"),
        (products({"1\n": version()}), "not one word"),
        *(
            (products({"1": version(path=path)}), "not a path below")
            for path in ("", "../x", "/x", "//other.invalid/x", "http://me:s3cret@other.invalid/x", "a\\b", "a\nb")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_feed_is_refused_with_the_cause(ubuntu, feed, cause):
    with pytest.raises(Invalid, match=cause) as refused:
        ubuntu(feed)

    assert "s3cret" not in str(refused.value)


@pytest.mark.parametrize("product", ['a"b', "a\\b", "é {x}"])
def test_any_product_may_be_asked_for(ubuntu, product):
    with pytest.raises(Invalid, match="'products' has no"):
        ubuntu(products({}), product=product)


@pytest.mark.parametrize("path", ["/download.json", "/streams/v1/index.json", "/x?/streams/v1/download.json"])
def test_the_url_must_be_that_of_products(origin, ubuntu, path):
    with pytest.raises(Invalid, match="file of products in /streams/v1/"):
        ubuntu(b"", url=origin.url + path)


def test_the_rest_of_a_large_feed_takes_no_more_memory_than_its_bytes(ubuntu):
    feed = products({"1": version()}).replace(b"7", b"[" + b"{}," * (6 << 20) + b"7]", 1)
    ubuntu(products({"1": version()}))

    tracemalloc.start()
    try:
        assert ubuntu(lambda handler: reply(handler, feed)).digest == A
        assert tracemalloc.get_traced_memory()[1] < 1.5 * len(feed)
    finally:
        tracemalloc.stop()


def test_a_feed_that_says_it_is_too_large_is_not_read(ubuntu):
    with pytest.raises(Invalid, match="larger than 128 MiB"):
        ubuntu(lambda handler: reply(handler, headers={"Content-Length": str(128 << 20 | 1)}))


def test_a_streams_credentials_stay_at_its_own_server(origin, coreos):
    base = origin.url.replace("//", "//me:s3cret@")
    with closing(Origin()) as other:
        urls = [coreos(stream(f"{each.url}/x?a=b"), url=base + STREAM).url for each in (origin, other)]

    assert urls == [f"{base}/x?a=b", f"{other.url}/x?a=b"]


def test_a_copy_of_a_stream_gives_its_own_disks(origin, coreos):
    found = coreos(stream("https://other.invalid/prod/x%20y.xz"), copy_of="https://other.invalid")

    assert found == Published(
        url=f"{origin.url}/r/prod/x%20y.xz", algorithm="sha256", digest=A, version="44.1", disk_format="qcow2"
    )


@pytest.mark.parametrize(
    ("feed", "settings", "cause"),
    [
        (stream("http://other.invalid/x"), {}, "host 'other.invalid' is not allowed"),
        (stream("http://other.invalid/../x"), {"copy_of": "http://other.invalid"}, "not a path below"),
        (stream("http://127.0.0.1/x#sums=y"), {}, "no fragment"),
        (stream("http://me:s3cret@127.0.0.1/x"), {}, "no credentials"),
        (stream("file:///x"), {}, "http or https"),
        (stream("http://[/x"), {}, "malformed"),
        (stream(None), {}, "'location' has an unexpected form"),
        (stream("http://127.0.0.1/x", release=44), {}, "'release' has an unexpected form"),
        (stream("http://127.0.0.1/x", sha256=""), {}, "no sha256 digest"),
        (stream(""), {"architecture": "amd64"}, "'architectures' has no 'amd64'"),
        (stream(""), {"platfrom": "qemu"}, "Did you mean 'platform'"),
        (stream(""), {"keys": "s3cret"}, "not signed, so this source takes no keys"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_stream_is_refused_with_the_cause(coreos, feed, settings, cause):
    with pytest.raises(Invalid, match=cause) as refused:
        coreos(feed, **settings)

    assert "s3cret" not in str(refused.value)
