"""Contract suites that a plugin runs against itself, under pytest.

Subclass one in a test file, under a name that starts with `Test`, and supply the fixtures that its docstring names.
pytest also gains the fixtures `glance_service`, `make_glance_service` and `make_glance_plugin`.
"""

import pytest

_SUITES = (
    "hooks",
    "import_methods",
    "import_steps",
    "inspectors",
    "policy",
    "shared",
    "stores",
    "upgrades",
    "workspaces",
)
pytest.register_assert_rewrite(*(f"{__name__}._{name}" for name in _SUITES))

from glance_core.testing._hooks import HookContract  # noqa: E402
from glance_core.testing._import_methods import ImportMethodContract  # noqa: E402
from glance_core.testing._import_steps import ImportStepContract  # noqa: E402
from glance_core.testing._inspectors import InspectorContract  # noqa: E402
from glance_core.testing._policy import PolicyEngineContract  # noqa: E402
from glance_core.testing._stores import ReadOnlyStoreContract, StoreContract  # noqa: E402
from glance_core.testing._upgrades import UpgradeRunnerContract  # noqa: E402

__all__ = [
    "HookContract",
    "ImportMethodContract",
    "ImportStepContract",
    "InspectorContract",
    "PolicyEngineContract",
    "ReadOnlyStoreContract",
    "StoreContract",
    "UpgradeRunnerContract",
]
