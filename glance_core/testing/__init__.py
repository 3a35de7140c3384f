"""Contract suites that a plugin runs against itself, under pytest.

Subclass one in a test file, under a name that starts with `Test`, and supply its fixtures.
"""

import pytest

pytest.register_assert_rewrite("glance_core.testing.stores")

from glance_core.testing.stores import ReadOnlyStoreContract, StoreContract  # noqa: E402

__all__ = ["ReadOnlyStoreContract", "StoreContract"]
