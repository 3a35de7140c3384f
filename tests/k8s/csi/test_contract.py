"""The store contract. Of its data, CDI gets what it would keep unchanged, and a transfer Pod the rest."""

import uuid
from contextlib import contextmanager, nullcontext

import pytest

from glance_core.testing import StoreContract
from glance_k8s.csi.store import CsiStore
from tests.k8s.csi.sites import Site, claim_name, snapshot_of
from tests.support.processes import free_port


@pytest.fixture(scope="module")
def site(cluster, cdi):
    with cluster.namespace() as namespace:
        yield Site(cluster, namespace, cdi)


class TestCsiStore(StoreContract):
    @pytest.fixture
    def prefix(self):
        return f"test-{uuid.uuid4().hex[:8]}"

    @pytest.fixture
    def store(self, site, prefix, make_glance_plugin):
        return make_glance_plugin(CsiStore, **site.options, csi_volume_prefix=prefix, csi_idle_seconds=10)

    @pytest.fixture
    def contents(self, site, prefix):
        return lambda: {(kind, name) for kind, name in site.contents() if name.startswith(prefix)}

    @pytest.fixture
    def secrets(self):
        return ["Bearer", "eyJ", "PRIVATE KEY"]

    @pytest.fixture
    def outage(self, store, monkeypatch):
        @contextmanager
        def outage():
            with monkeypatch.context() as patch:
                configuration = store._kube._client.get().configuration
                patch.setattr(configuration, "host", f"https://127.0.0.1:{free_port()}")
                patch.setattr(configuration, "refresh_api_key_hook", None)  # it would put the host back
                patch.setattr("glance_k8s.csi.kube.PAUSES", [0])
                yield

        return outage

    @pytest.fixture
    def no_room(self, site):
        @contextmanager
        def no_room():
            site.limit(persistentvolumeclaims="0")
            try:
                yield
            finally:
                site.namespace.delete("ResourceQuota", "quota")

        return no_room

    @pytest.fixture
    def in_use(self, site):
        return lambda url: nullcontext(site.namespace.create(snapshot_of(claim_name(url))))
