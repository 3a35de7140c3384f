"""What `store check` and `store drain` need of the S3 store."""

import uuid

import pytest

from glance_core import Caller
from glance_core.ports import Access, Write
from glance_plugins.stores.s3 import S3Store
from tests.support.catalog import DATA, downloaded, stored, stores_of
from tests.support.processes import free_port
from tests.support.s3 import store_options

CALLER = Caller()


def with_bucket(port, bucket, *names):
    backends = ",".join(["store1:file", *(f"{name}:s3" for name in names)])
    return {"DEFAULT": {"enabled_backends": backends}} | {name: store_options(port, bucket) for name in names}


def in_brief(findings):
    return sorted((each.kind, each.store, each.outcome) for each in findings)


def test_a_bucket_is_filled_checked_and_drained(s3, make_glance, monkeypatch):
    monkeypatch.setenv("OS_REPAIR__GRACE_SECONDS", "0")
    bucket = s3.new_bucket()
    glance = make_glance(with_bucket(s3.port, bucket, "s3", "twin"))
    storage, kept, deleted = glance.as_admin().storage, stored(glance), stored(glance)
    glance.as_admin().images.delete(deleted)

    assert in_brief(storage.drain("store1", "twin")) == [("move", "store1", "done")]
    assert in_brief(storage.drain("twin", "s3")) == [("move", "twin", "done")]
    s3.client.put_object(Bucket=bucket, Key=deleted, Body=b"orphan")
    s3.client.create_multipart_upload(Bucket=bucket, Key=kept)
    assert in_brief(storage.check(verify=True, repair=True)) == [("orphan", "s3", "done"), ("partial", "s3", "done")]
    assert s3.contents(bucket) == {kept}

    assert in_brief(storage.drain("s3", "store1")) == [("move", "s3", "done")]
    assert (s3.contents(bucket), stores_of(glance, kept), downloaded(glance, kept)) == (set(), ["store1"], DATA)


@pytest.mark.parametrize("gone", ["server", "bucket"])
def test_a_bucket_out_of_reach_is_not_taken_for_missing_data(s3, make_glance, impatient, tmp_path, gone):
    stored(make_glance(with_bucket(s3.port, s3.bucket, "s3")), "s3")
    place = (free_port(), s3.bucket) if gone == "server" else (s3.port, "no-such-bucket")
    glance = make_glance(with_bucket(*place, "s3"), database=f"sqlite:///{tmp_path}/glance.sqlite")

    assert in_brief(glance.as_admin().storage.check(repair=True)) == [("unreachable", "s3", "left")]


def test_a_listing_goes_through_every_page(s3, make_store, intercept):
    bucket, keys = s3.new_bucket(), [str(uuid.uuid4()) for _ in range(3)]
    for key in keys:
        s3.client.put_object(Bucket=bucket, Key=key, Body=b"")
        s3.client.create_multipart_upload(Bucket=bucket, Key=key)
    intercept(["list_objects_v2"], lambda send, arguments: arguments.update(MaxKeys=2) or send())
    intercept(["list_multipart_uploads"], lambda send, arguments: arguments.update(MaxUploads=2) or send())

    listed = make_store(bucket=bucket).entries(Access(caller=CALLER))
    assert sorted(each.image_id for each in listed) == sorted(keys * 2)


def test_an_object_has_a_token_that_an_equal_one_on_another_server_lacks(make_glance_plugin, s3):
    """The same bucket, key, attempt and bytes, most likely within one second."""
    store = make_glance_plugin(S3Store, **store_options(s3.port, s3.bucket))
    write, identities = Write(caller=CALLER, image_id=str(uuid.uuid4()), attempt_id="a"), set()
    for _ in range(3):
        (writer := store.create(write)).write(b"data")
        url = writer.commit().url
        identities.add(store.identity(url, write))
        store.delete(url, write)

    assert len(identities) == 3
