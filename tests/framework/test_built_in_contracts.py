"""The built-in plugins pass their suites. The stores and the OPA engine do so beside their other tests."""

import pytest

from glance_core.testing import PolicyEngineContract
from glance_plugins.policy.oslo import OsloPolicy


class TestOsloPolicy(PolicyEngineContract):
    @pytest.fixture
    def engine(self, make_glance_plugin):
        return make_glance_plugin(OsloPolicy)
