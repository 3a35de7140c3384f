"""The built-in plugins pass their suites. The stores and the OPA engine do so beside their other tests."""

import gzip
import hashlib
import io
import json
import uuid
import zipfile

import pytest

from glance_core import Caller
from glance_core.testing import (
    HookContract,
    ImportMethodContract,
    ImportStepContract,
    InspectorContract,
    PolicyEngineContract,
)
from glance_plugins.imports.conversion import Conversion
from glance_plugins.imports.decompression import Decompression
from glance_plugins.imports.glance_download import GlanceDownload
from glance_plugins.imports.injection import Injection
from glance_plugins.imports.local_methods import CopyImage, GlanceDirect
from glance_plugins.imports.web_download import WebDownload
from glance_plugins.inspectors.oslo import OsloInspector
from glance_plugins.policy.oslo import OsloPolicy
from glance_plugins.work_log import WorkLog
from tests.support.disks import DISK_SIZE, convert, disk, noise
from tests.support.origin import LOOPBACK_ALLOWED, reply

DOWNLOADS = LOOPBACK_ALLOWED | {"import_download": {"retries": 0}}


class TestWorkLog(HookContract):
    @pytest.fixture
    def factory(self):
        return WorkLog


class TestOsloPolicy(PolicyEngineContract):
    @pytest.fixture
    def engine(self, make_glance_plugin):
        return make_glance_plugin(OsloPolicy)


class TestOsloInspector(InspectorContract):
    @pytest.fixture
    def inspector(self, make_glance_plugin):
        return make_glance_plugin(OsloInspector)


@pytest.mark.programs
class TestOsloInspectorOnQcow2(InspectorContract):
    @pytest.fixture
    def inspector(self, make_glance_plugin):
        return make_glance_plugin(OsloInspector, {"image_format": {"strict": True}})

    @pytest.fixture
    def accepted(self):
        return "qcow2", disk()

    @pytest.fixture
    def virtual_size(self):
        return DISK_SIZE


class TestGlanceDirect(ImportMethodContract):
    @pytest.fixture
    def method(self, make_glance_plugin):
        return make_glance_plugin(GlanceDirect)


class TestCopyImage(ImportMethodContract):
    @pytest.fixture
    def method(self, make_glance_plugin):
        return make_glance_plugin(CopyImage)


class Downloading(ImportMethodContract):
    """`publish(data, route)` announces `data` with its digest, and has `route` send it."""

    @pytest.fixture
    def secrets(self):
        return ["s3cret"]

    @pytest.fixture
    def offer(self, publish):
        return lambda data: publish(data, data)

    @pytest.fixture
    def offer_cut_short(self, publish):
        return lambda data: publish(data, lambda handler: reply(handler, data, cut=len(data) // 2))

    @pytest.fixture
    def offer_damaged(self, publish):
        return lambda data: publish(data, data[::-1])

    @pytest.fixture
    def missing_parameters(self, publish):
        return publish(b"data", None)


class TestWebDownload(Downloading):
    @pytest.fixture
    def method(self, make_glance_plugin):
        return make_glance_plugin(WebDownload, DOWNLOADS)

    @pytest.fixture
    def publish(self, origin):
        def publish(data, route):
            url = origin.serve(f"/{uuid.uuid4()}", route).replace("://", "://user:s3cret@")
            return {"uri": f"{url}#sha256={hashlib.sha256(data).hexdigest()}"}

        return publish

    @pytest.fixture
    def bad_parameters(self, origin):
        return [{}, {"uri": 1}, {"uri": origin.url.replace("http://", "ftp://user:s3cret@")}]


class TestGlanceDownload(Downloading):
    @pytest.fixture
    def method(self, make_glance_plugin):
        return make_glance_plugin(GlanceDownload, DOWNLOADS)

    @pytest.fixture
    def caller(self, origin):
        catalog = [{"type": "image", "endpoints": [{"region": "two", "publicURL": origin.url}]}]
        return Caller(project_id="p1", token="s3cret", service_catalog=json.dumps(catalog))

    @pytest.fixture
    def publish(self, origin):
        def publish(data, route):
            record = {"status": "active", "size": len(data), "checksum": hashlib.md5(data).hexdigest()}
            origin.serve(f"/v2/images/{(image := uuid.uuid4())}", json.dumps(record).encode())
            origin.serve(f"/v2/images/{image}/file", route)
            return {"glance_region": "two", "glance_image_id": str(image)}

        return publish

    @pytest.fixture
    def bad_parameters(self):
        return [{}, {"glance_region": "two", "glance_image_id": "../tasks"}]


class TestInjection(ImportStepContract):
    @pytest.fixture
    def step(self, make_glance_plugin):
        return make_glance_plugin(Injection, {"inject_metadata_properties": {"inject": "a:b"}})


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("disk", data)
    return file.getvalue()


class TestDecompression(ImportStepContract):
    @pytest.fixture
    def step(self, make_glance_plugin):
        return make_glance_plugin(Decompression)

    @pytest.fixture
    def expected(self):
        return noise(200_000)

    @pytest.fixture(params=[bytes, gzip.compress, zipped], ids=["plain", "gzip", "zip"])
    def sample(self, request, expected):
        return request.param(expected)


@pytest.mark.programs
class TestConversion(ImportStepContract):
    @pytest.fixture
    def expected(self):
        return noise(1 << 18)

    @pytest.fixture
    def sample(self, expected):
        return convert(expected, "qcow2")

    @pytest.fixture
    def disk_format(self):
        return "qcow2"

    @pytest.fixture
    def step(self, sample, make_glance_plugin):
        return make_glance_plugin(Conversion)
