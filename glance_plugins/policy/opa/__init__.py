"""The `opa` policy engine. `python -m glance_plugins.policy.opa` prints its rules."""

from glance_plugins.policy.opa.engine import OpaPolicy
from glance_plugins.policy.opa.server import OPTS

__all__ = ["OPTS", "OpaPolicy"]
