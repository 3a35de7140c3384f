import contextlib

import pytest

from glance_core import PluginContext
from glance_plugins.stores.s3 import S3Store, client
from glance_plugins.stores.s3.bucket import Bucket
from tests.support.config import write_config
from tests.support.s3 import SMALL_PARTS, store_options


@pytest.fixture(scope="module")
def s3(seaweedfs):
    return seaweedfs


@pytest.fixture(scope="module")
def bucket(s3):
    return s3.bucket


@pytest.fixture
def make_store(s3, bucket, tmp_path):
    def make(port=s3.port, bucket=bucket, **options):
        etc = write_config(tmp_path, {"DEFAULT": store_options(port, bucket, **SMALL_PARTS | options)})
        return stack.enter_context(contextlib.closing(S3Store(PluginContext.from_config(etc))))

    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture(scope="module")
def store(s3, bucket, tmp_path_factory):
    etc = write_config(tmp_path_factory.mktemp("store"), {"DEFAULT": store_options(s3.port, bucket, **SMALL_PARTS)})
    with contextlib.closing(S3Store(PluginContext.from_config(etc))) as store:
        yield store


@pytest.fixture
def contents(s3, bucket):
    return lambda: s3.contents(bucket)


@pytest.fixture
def intercept(monkeypatch):
    """Route some operations through `handler(send, arguments)`, to play a server that misbehaves."""

    def intercept(operations, handler):
        call = Bucket.call

        def intercepted(self, operation, action, **arguments):
            send = lambda: call(self, operation, action, **arguments)  # noqa: E731
            return handler(send, arguments) if operation in operations else send()

        monkeypatch.setattr(Bucket, "call", intercepted)

    return intercept


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(client, "ATTEMPTS", 1)
    monkeypatch.setattr(client, "READ_SECONDS", 0.3)
