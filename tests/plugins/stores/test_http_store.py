import itertools

import pytest

from glance_core import Caller, PluginContext
from glance_core.errors import StoreUnavailable
from glance_core.ports import Read
from glance_core.testing import ReadOnlyStoreContract
from glance_plugins.stores.http import HttpStore
from tests.support.config import write_config
from tests.support.origin import LOOPBACK_ALLOWED, reply


@pytest.fixture
def store(tmp_path):
    return HttpStore(PluginContext.from_config(write_config(tmp_path, LOOPBACK_ALLOWED)))


class TestHttpStore(ReadOnlyStoreContract):
    @pytest.fixture(params=["with ranges", "without ranges"])
    def put(self, request, origin):
        def whole(handler, data):
            del handler.headers["Range"]
            reply(handler, data)

        answer, numbers = reply if request.param == "with ranges" else whole, itertools.count()
        return lambda data: origin.serve(f"/{next(numbers)}", lambda handler: answer(handler, data))

    @pytest.fixture
    def missing_url(self, origin):
        return origin.url + "/missing"


@pytest.mark.parametrize(
    ("route", "reason"),
    [
        (lambda handler: reply(handler, b"", 500), "answered 500"),
        (lambda handler: reply(handler, b"", 302, {"Location": "http://127.0.0.2/"}), "not allowed"),
        (lambda handler: reply(handler, b"x", 206, {"Content-Range": "bytes 0-0/9"}), "another range"),
    ],
)
def test_a_server_that_misbehaves_is_unavailable(store, origin, route, reason):
    with pytest.raises(StoreUnavailable, match=reason):
        store.open(origin.serve("/disk", route), Read(caller=Caller(), offset=3))
