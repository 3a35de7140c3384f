"""The S3 store against a real server."""

import contextlib
import logging
import os
import signal
import socket
import threading
import time
import traceback
import tracemalloc
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from glance_core import Budget, Caller, PluginContext
from glance_core.errors import AlreadyStored, Conflict, StoreFull, StoreUnavailable
from glance_core.ports import Access, Fence, Read, Write
from glance_core.testing import StoreContract
from glance_plugins.stores.s3 import S3Store, multipart
from glance_plugins.stores.s3.bucket import Bucket
from glance_plugins.stores.s3.failures import Refused
from tests.support.client import ADMIN
from tests.support.config import write_config
from tests.support.disks import MIB, noise
from tests.support.processes import free_port
from tests.support.s3 import ACCESS_KEY, SECRET_KEY, SMALL_PARTS, store_options
from tests.support.servers import Server

CALLER = Caller()
BOTH_WAYS = pytest.mark.parametrize("size", [9, 5 * MIB + 1], ids=["one request", "multipart"])


PUBLISHING = ("put_object", "complete_multipart_upload")


def begin(store, data=b"", *, image_id=None, size=None):
    request = Write(caller=CALLER, image_id=image_id or str(uuid.uuid4()), attempt_id=uuid.uuid4().hex, size=size)
    writer = store.create(request)
    writer.write(data)
    return writer


def read(store, url, **span):
    with contextlib.closing(store.open(url, Read(caller=CALLER, **span))) as reader:
        return b"".join(iter(lambda: reader.read(MIB), b""))


@contextlib.contextmanager
def scripted_server(answer):
    """Yield a port that gives its first client these bytes and hangs up."""

    def serve():
        with listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        (thread := threading.Thread(target=serve)).start()
        yield listener.getsockname()[1]
        thread.join()


class TestS3Store(StoreContract):
    @pytest.fixture
    def contents(self, s3, bucket):
        return lambda: s3.contents(bucket)


def test_the_listing_shows_an_unfinished_upload(store, contents):
    before, writer = contents(), begin(store, bytes(6 * MIB))

    assert len(contents() - before) == 1
    writer.abort()


@pytest.mark.parametrize("style", ["named stores", "single store"])
def test_an_image_lives_and_dies_through_the_api(s3, bucket, contents, tmp_path, style):
    options, data, before = store_options(s3.port, bucket, **SMALL_PARTS), noise(11 * MIB), contents()
    if style == "named stores":
        config = {"DEFAULT": {"enabled_backends": "far:s3"}, "far": options}
    else:
        config = {"DEFAULT": {}, "glance_store": {"stores": "s3", "default_store": "s3", **options}}
    config["DEFAULT"] |= {"show_image_direct_url": True, "debug": True}

    with Server(tmp_path, config, stores=("far",) if style == "named stores" else ()) as server:
        api = server.client
        image = api.uploaded(data)
        assert api.holds(image, data)
        assert api.show(image)["direct_url"] == f"s3://127.0.0.1:{s3.port}/{bucket}/{image}"
        ranged = api.download(image, {"Range": "bytes=5242870-5242889"})
        assert (ranged.status, ranged.body) == (206, data[5242870:5242890])
        if style == "named stores":
            assert api.acting_as(ADMIN).get("/v2/info/stores/detail").json["stores"][0]["properties"] == {
                "s3_store_large_object_size": 0,
                "s3_store_large_object_chunk_size": 5 * MIB,
                "s3_store_thread_pools": 10,
            }
        assert api.call("DELETE", f"/v2/images/{image}").status == 204

    assert contents() == before
    assert ACCESS_KEY not in server.log.read_text()
    assert SECRET_KEY not in server.log.read_text()


@pytest.mark.parametrize("start", ["s3://", "s3://old:pass@", "s3+http://old:a/b+c@", "s3+https://old:/a@b/@"])
def test_older_locations_are_read_with_the_configured_keys(s3, bucket, store, start):
    s3.client.put_object(Bucket=bucket, Key=(key := str(uuid.uuid4())), Body=b"data")

    assert read(store, f"{start}127.0.0.1:{s3.port}/{bucket}/{key}") == b"data"


def test_the_host_of_a_location_is_never_contacted(s3, store):
    url = begin(store, b"data").commit().url

    assert read(store, url.replace(f":{s3.port}/", f":{free_port()}/")) == b"data"


def test_another_bucket_is_left_alone(s3, bucket, store, caplog):
    url = begin(store, b"ours").commit().url
    s3.client.put_object(Bucket=(other := s3.new_bucket()), Key=(key := url.rpartition("/")[2]), Body=b"")
    theirs = f"s3://old:s3cret@127.0.0.1:{s3.port}/{other}/{key}"

    for action in (store.open, store.stat):
        with pytest.raises(StoreUnavailable, match="bucket other than"):
            action(theirs, Read(caller=CALLER))
    store.delete(theirs, Access(caller=CALLER))
    assert (s3.contents(other), read(store, url)) == ({key}, b"ours")
    assert f"{other}/{key} is outside" in caplog.text
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(("key", "is_kept"), [("disk.img", True), (str(uuid.UUID(int=1)), False)])
def test_another_host_means_this_bucket_only_for_an_images_id(s3, bucket, store, contents, key, is_kept):
    s3.client.put_object(Bucket=bucket, Key=key, Body=b"")

    store.delete(f"s3://127.0.0.1:{free_port()}/{bucket}/{key}", Access(caller=CALLER))

    assert (key in contents()) is is_kept


@pytest.mark.slow
@pytest.mark.parametrize("skew", [0, 600, -600])
def test_a_delete_that_freezes_after_its_fence_spares_a_later_commit(store, monkeypatch, skew):
    def freeze():
        if later:
            raise Conflict("The lease is lost.")
        time.sleep(3.1)
        store.delete(url, Access(caller=CALLER, fence=Fence(confirm=lambda: None, seconds=60)))
        later.append(begin(store, b"same", image_id=url.rpartition("/")[2]).commit())

    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime.now(UTC) + timedelta(seconds=skew))
    url, later = begin(store, b"same").commit().url, []

    with pytest.raises(Conflict):
        store.delete(url, Access(caller=CALLER, fence=Fence(confirm=freeze, seconds=2)))
    assert read(store, url) == b"same"


@pytest.mark.slow
def test_a_slow_delete_that_keeps_its_right_tries_again(store, contents):
    before, pauses = contents(), [0, 4.1]
    fence = Fence(confirm=lambda: time.sleep(pauses.pop()), seconds=3)

    store.delete(begin(store, b"data").commit().url, Access(caller=CALLER, fence=fence))

    assert (contents(), pauses) == (before, [])


@pytest.mark.parametrize(("data", "span"), [(b"", {"length": 5}), (b"data", {"offset": 4}), (b"data", {"offset": 9})])
def test_a_range_beyond_the_data_is_empty(store, data, span):
    assert read(store, begin(store, data).commit().url, **span) == b""


@pytest.mark.parametrize(
    ("size", "declared", "parts"),
    [
        pytest.param(11 * MIB - 1, True, None, id="below the threshold"),
        pytest.param(11 * MIB, True, "3", id="at the threshold"),
        pytest.param(10 * MIB, False, "2", id="unknown size, in whole parts"),
    ],
)
def test_the_options_decide_the_parts(s3, bucket, make_store, size, declared, parts):
    store, data = make_store(large_object_size=11), noise(size)
    url = begin(store, data, size=size if declared else None).commit().url

    tag = s3.client.head_object(Bucket=bucket, Key=url.rpartition("/")[2])["ETag"].strip('"')
    assert (tag.partition("-")[2] or None) == parts
    assert read(store, url) == data


def test_parts_that_outgrow_memory_arrive_whole(store, monkeypatch):
    monkeypatch.setattr(multipart, "_PARTS_PER_DOUBLING", 1)

    assert read(store, begin(store, data := noise(16 * MIB)).commit().url) == data


@pytest.mark.parametrize("size", [None, 50 * MIB], ids=["multipart", "one request"])
def test_memory_does_not_grow_with_the_image(make_store, size):
    writer, chunk = begin(make_store(thread_pools=2, large_object_size=100), size=size), noise(MIB)
    tracemalloc.start()
    try:
        for _ in range(50):
            writer.write(chunk)
        writer.commit()
        assert tracemalloc.get_traced_memory()[1] < 25 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("mib", "at_once"), [(32, {1}), (64, {2, 3, 4, 5})])
def test_uploads_to_a_slow_server_send_only_as_many_parts_at_once_as_the_budget_lends(
    s3, bucket, tmp_path, intercept, mib, at_once
):
    etc = write_config(
        tmp_path, {"DEFAULT": store_options(s3.port, bucket, **SMALL_PARTS) | {"memory_budget": mib << 20}}
    )
    data, sending, counts = noise(41 * MIB), set(), []

    def slowly(send, arguments):
        sending.add(arguments["PartNumber"])
        counts.append(len(sending))
        time.sleep(0.3)
        answer = send()
        sending.remove(arguments["PartNumber"])
        return answer

    intercept(["upload_part"], slowly)
    context = PluginContext.from_config(etc)
    repay = context.shared(Budget).borrow(14 * MIB)  # as other uploads would
    with contextlib.closing(S3Store(context)) as store:
        assert read(store, begin(store, data).commit().url) == data

    assert max(counts) in at_once
    repay()
    assert context.shared(Budget).borrow(mib * MIB * 2 // 3), "all was given back"


@BOTH_WAYS
def test_optional_checksums(make_store, size):
    store = make_store(
        enable_data_integrity_protection=True,
        request_checksum_calculation="when_supported",
        response_checksum_validation="when_supported",
    )
    url = begin(store, data := noise(size)).commit().url

    assert read(store, url) == data
    assert read(store, url, offset=2, length=3) == data[2:5]


@BOTH_WAYS
def test_a_rival_that_commits_after_the_check_is_not_overwritten(s3, bucket, store, contents, intercept, size):
    def rival_first(send, arguments):
        s3.client.put_object(Bucket=bucket, Key=arguments["Key"], Body=b"rival")
        return send()

    before, writer = contents(), begin(store, bytes(size), image_id=(key := str(uuid.uuid4())))
    intercept(PUBLISHING, rival_first)

    with pytest.raises(AlreadyStored):
        writer.commit()
    writer.abort()
    assert s3.client.get_object(Bucket=bucket, Key=key)["Body"].read() == b"rival"
    assert contents() - before == {key}


@BOTH_WAYS
def test_a_server_without_conditional_writes(store, intercept, size):
    def unconditional(send, arguments):
        if "IfNoneMatch" in arguments:
            raise Refused("not implemented", 501)
        return send()

    intercept(PUBLISHING, unconditional)
    late = begin(store, b"late", image_id=(key := str(uuid.uuid4())))
    url = begin(store, data := noise(size), image_id=key).commit().url

    with pytest.raises(AlreadyStored):
        late.commit()
    late.abort()
    assert read(store, url) == data


def lose_the_answer(send, arguments):
    send()
    raise StoreUnavailable("the answer was lost")


@BOTH_WAYS
def test_a_commit_whose_answer_is_lost_succeeds(store, intercept, size):
    intercept(PUBLISHING, lose_the_answer)

    assert read(store, begin(store, data := noise(size)).commit().url) == data


def test_abort_removes_what_a_failed_commit_stored(store, contents, intercept, monkeypatch):
    def outage(send, arguments):
        monkeypatch.setattr(Bucket, "head", lambda *_: lose_the_answer(dict, {}))
        lose_the_answer(send, arguments)

    before, writer = contents(), begin(store, b"data")
    intercept(PUBLISHING, outage)
    with pytest.raises(StoreUnavailable):
        writer.commit()
    monkeypatch.undo()
    assert contents() != before

    writer.abort()
    assert contents() == before


def test_a_failed_part_fails_the_upload(store, contents, intercept):
    intercept(["upload_part"], lambda send, part: lose_the_answer(send, part) if part["PartNumber"] == 1 else send())
    before, writer = contents(), begin(store, bytes(6 * MIB))

    with pytest.raises(StoreUnavailable, match="lost"):
        writer.commit()
    writer.abort()
    assert contents() == before


@pytest.mark.parametrize("wrong", ["access_key", "secret_key"])
def test_wrong_keys_are_reported_and_not_shown(store, make_store, caplog, wrong):
    caplog.set_level(logging.DEBUG)
    url, locked_out = begin(store, b"data").commit().url, make_store(**{wrong: "mistaken"})

    for action in (lambda: begin(locked_out), lambda: read(locked_out, url)):
        with pytest.raises(StoreUnavailable, match=r"403.*check the keys") as failure:
            action()
        shown = "".join(traceback.format_exception(failure.value)) + caplog.text + repr(vars(locked_out))
        assert not [key for key in ("mistaken", ACCESS_KEY, SECRET_KEY) if key in shown]


def test_a_missing_bucket_is_reported(s3, make_store):
    store = make_store(bucket="absent")

    with pytest.raises(StoreUnavailable, match=r"no bucket absent.*s3_store_create_bucket_on_put"):
        begin(store)
    request = Write(caller=CALLER, image_id="image", attempt_id="a")
    url = f"s3://127.0.0.1:{s3.port}/absent/image"
    for action in (
        lambda: read(store, url),
        lambda: store.stat(url, request),
        lambda: store.delete(url, request),
        lambda: store.delete(url.replace("absent", "other"), request),
        lambda: store.find("image", request),
        lambda: store.abandon(request),
    ):
        with pytest.raises(StoreUnavailable, match="no bucket absent"):
            action()


@pytest.mark.parametrize("region", ["", "eu-west-3"])
def test_a_missing_bucket_is_made_if_allowed(s3, make_store, region):
    store = make_store(bucket=f"made{region}", create_bucket_on_put=True, region_name=region)
    begin(store, image_id="image").commit()

    assert s3.contents(f"made{region}") == {"image"}


def test_a_server_that_is_down_fails_uploads_but_not_start_up(make_api, impatient):
    config = {"DEFAULT": {"enabled_backends": "far:s3"}, "far": store_options(free_port(), "images")}
    api = make_api(config, stores=("far",))
    answer = api.upload(image := api.create(), b"data")

    assert (answer.status, api.show(image)["status"]) == (503, "queued")
    assert "cannot be reached" in answer.text


def test_a_server_that_hangs_is_given_up_on(s3, store, make_store, impatient):
    url = begin(store, b"data").commit().url
    s3.daemon.process.send_signal(signal.SIGSTOP)
    try:
        os.waitpid(s3.daemon.process.pid, os.WUNTRACED)
        with pytest.raises(StoreUnavailable, match="too long to answer"):
            make_store().stat(url, Access(caller=CALLER))
    finally:
        s3.daemon.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(
    ("status", "length", "body", "span", "error", "cause"),
    [
        pytest.param(200, 99, b"cut short", {}, StoreUnavailable, "read the data", id="broken read"),
        pytest.param(200, 4, b"data", {"offset": 1}, StoreUnavailable, "range", id="range ignored"),
        pytest.param(503, 36, b"<Error><Code>SlowDown</Code></Error>", {}, StoreUnavailable, "SlowDown", id="busy"),
        pytest.param(403, 41, b"<Error><Code>QuotaExceeded</Code></Error>", {}, StoreFull, "Quota", id="full"),
    ],
)
def test_a_bad_answer_says_why(make_store, bucket, impatient, status, length, body, span, error, cause):
    answer = b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%b" % (status, length, body)

    with scripted_server(answer) as port, pytest.raises(error, match=cause):
        read(make_store(port), f"s3://127.0.0.1:{port}/{bucket}/image", **span)


def test_the_environment_does_not_steer_the_client(make_store, monkeypatch):
    nowhere = f"http://127.0.0.1:{free_port()}"
    for name in ("AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT", "http_proxy"):
        monkeypatch.setenv(name, nowhere)
    for name in ("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "other")
    monkeypatch.setenv("AWS_USE_FIPS_ENDPOINT", "true")
    store = make_store()

    assert read(store, begin(store, b"data").commit().url) == b"data"
