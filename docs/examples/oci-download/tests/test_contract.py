import pytest
from glance_oci_download import OciDownload
from servers import LOGIN

from glance_core.testing import ImportMethodContract


class TestOciDownload(ImportMethodContract):
    @pytest.fixture
    def method(self, make_glance_plugin, config):
        return make_glance_plugin(OciDownload, config)

    @pytest.fixture
    def secrets(self):
        return [LOGIN["password"]]

    @pytest.fixture
    def offer(self, push, hosted):
        return lambda data: {"reference": f"{hosted}/{push.disk(data)}", **LOGIN}

    @pytest.fixture
    def offer_cut_short(self, offer, storage):
        storage.faults += [lambda data: data[:1000]]
        return offer

    @pytest.fixture
    def offer_damaged(self, offer, storage):
        storage.faults += [lambda data: data[::-1]] * 2
        return offer

    @pytest.fixture
    def missing_parameters(self, hosted):
        return {"reference": f"{hosted}/disks/debian:absent", **LOGIN}

    @pytest.fixture
    def bad_parameters(self, hosted):
        good = {"reference": f"{hosted}/disks/debian"}
        names = ["Disks/Debian", "../debian", "debian?x", "debian@md5:00", "debian:", "a" * 1000 + "!"]
        return [
            {},
            {"reference": "disks/debian:13"},
            {"reference": f"reader:{LOGIN['password']}@{hosted}/debian"},
            {**good, "password": LOGIN["password"]},
            {**good, "arch": "arm64"},
            *({"reference": f"{hosted}/{name}"} for name in names),
        ]
