"""The headers of uploads and downloads."""

import base64
import hashlib

import pytest

from glance_core.errors import DataNotFound
from glance_plugins.stores.file import FileStore
from glance_plugins.stores.file.writer import FileWriter
from tests.support.disks import noise

DATA = noise(1000)
MD5 = hashlib.md5(DATA).hexdigest()


def encoded(algorithm, data=DATA):
    return base64.b64encode(hashlib.new(algorithm, data).digest()).decode()


UPLOADS = {
    "media type with a parameter": ({"Content-Type": "Application/Octet-Stream; x=y"}, 204),
    "form": ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
    "md5 in capitals": ({"Content-MD5": MD5.upper()}, 204),
    "md5 without padding": ({"Content-MD5": encoded("md5").rstrip("=")}, 204),
    "md5 of other data": ({"Content-MD5": encoded("md5", b"")}, 400),
    "md5 that is no digest": ({"Content-MD5": "é" * 32}, 400),
    "sha-256": ({"Content-Digest": f"sha-256=:{encoded('sha256')}:"}, 204),
    "known among unknown": ({"Content-Digest": f"crc32c=:AAAA:, sha-512=:{encoded('sha512')}:;x=1"}, 204),
    "one of two wrong": ({"Content-Digest": f"md5=:{encoded('md5')}:, sha-256=:{encoded('sha256', b'')}:"}, 400),
    "only unknown algorithms": ({"Content-Digest": "crc32c=:AAAA:"}, 400),
    "wrong Repr-Digest": ({"Repr-Digest": f"sha-256=:{encoded('sha256', b'')}:"}, 400),
    "digests that disagree": ({"Content-MD5": "0" * 32, "Content-Digest": f"md5=:{encoded('md5')}:"}, 400),
    "whole range": ({"Content-Range": "bytes 0-999/1000"}, 204),
    "first part": ({"Content-Range": "bytes 0-999/2000"}, 400),
    "last part": ({"Content-Range": "bytes 1000-1999/2000"}, 400),
    "part of an unknown whole": ({"Content-Range": "bytes 0-999/*"}, 400),
    "right size": ({"X-OpenStack-Image-Size": "1000"}, 204),
    "unknown size": ({"X-OpenStack-Image-Size": "0"}, 204),
    "wrong size": ({"X-OpenStack-Image-Size": "1001"}, 400),
    "size that is no number": ({"X-OpenStack-Image-Size": "1k"}, 400),
    "unknown store": ({"X-Image-Meta-Store": "nowhere"}, 400),
}


@pytest.mark.parametrize(("headers", "status"), UPLOADS.values(), ids=UPLOADS)
def test_upload_headers(api, headers, status):
    image = api.create()

    assert api.upload(image, DATA, headers).status == status
    assert api.holds(image, DATA) if status == 204 else api.show(image)["status"] == "queued"


def test_the_client_may_choose_the_store(api):
    api.upload(image := api.create(), DATA, {"X-Image-Meta-Store": "store2"})

    assert api.show(image)["stores"] == "store2"


def test_statuses_of_refused_uploads(make_api):
    api = make_api({"DEFAULT": {"image_size_cap": 999}})

    assert api.upload(api.create(None), b"data").status == 400
    assert api.upload(api.uploaded(b"data"), b"data").status == 409
    assert api.upload(api.create(), DATA).status == 413
    assert api.upload(api.create("qcow2"), DATA[:999]).status == 415


def test_a_download_describes_itself(api):
    answer = api.download(api.uploaded(DATA))

    names = ("Content-Type", "Content-Length", "Content-MD5", "Content-Range")
    assert [answer.headers.get(name) for name in names] == ["application/octet-stream", "1000", MD5, None]
    assert api.download(api.create()).status == 204


@pytest.mark.parametrize(
    ("header", "text", "first", "last"),
    [
        ("Range", "bytes=0-", 0, 999),
        ("Range", "bytes=999-999", 999, 999),
        ("Range", "bytes=-1", 999, 999),
        ("Range", "bytes=-2000", 0, 999),
        ("Range", "Bytes = 10 - 19", 10, 19),
        ("Range", f"bytes=5-{10**30}", 5, 999),
        ("Content-Range", "bytes 10-19/1000", 10, 19),
    ],
)
def test_ranges(api, header, text, first, last):
    answer = api.download(api.uploaded(DATA), {header: text})

    assert (answer.status, answer.headers["Content-Range"]) == (206, f"bytes {first}-{last}/1000")
    assert answer.body == DATA[first : last + 1]


@pytest.mark.parametrize("text", ["bytes=1000-", f"bytes={10**30}-", "bytes=-0", "bytes=9-5", "bytes=-", "bytes=a-b"])
def test_ranges_that_cannot_be_served(api, text):
    answer = api.download(api.uploaded(DATA), {"Range": text})

    assert (answer.status, answer.headers["Content-Range"]) == (416, "bytes */1000")


def test_several_ranges_are_refused(api):
    assert api.download(api.uploaded(DATA), {"Range": "bytes=0-1,5-6"}).status == 400


def lose_the_data(*arguments):
    raise DataNotFound("The store's folder is gone.")


@pytest.mark.parametrize("to", ["file", "stage"])
@pytest.mark.parametrize("step", [(FileStore, "create"), (FileWriter, "commit")], ids=["at the start", "at the end"])
def test_data_that_a_store_loses_on_the_way_in_gives_503(api, monkeypatch, to, step):
    monkeypatch.setattr(*step, lose_the_data)

    answer = api.upload(image := api.create(), DATA, to=to)

    assert (answer.status, api.show(image)["status"]) == (503, "queued")
    assert "folder is gone" in answer.text


def test_an_image_whose_data_is_lost_downloads_as_503_and_can_be_deleted(make_api, tmp_path):
    api = make_api()
    (tmp_path / "store1" / (image := api.uploaded(DATA))).unlink()

    assert [api.download(image, headers).status for headers in ({}, {"Range": "bytes=0-9"})] == [503, 503]
    assert api.call("DELETE", f"/v2/images/{image}").status == 204
    assert api.get(f"/v2/images/{image}").status == 404
