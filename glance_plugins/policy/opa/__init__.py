"""The `opa` policy engine. `python -m glance_plugins.policy.opa` prints its rules."""

from glance_plugins.policy.opa.engine import QUERY_OPTS, OpaPolicy
from glance_plugins.policy.opa.server import SERVER_OPTS

OPTS = [*SERVER_OPTS, *QUERY_OPTS]

__all__ = ["OPTS", "OpaPolicy"]
