"""Putting a batch of questions to OPA as one query."""

import json
import logging
from collections.abc import Mapping, Sequence, Set
from dataclasses import fields
from datetime import datetime

from glance_core import Caller, PluginContext
from glance_plugins.policy.opa.server import OpaServer
from glance_plugins.policy.overrides import Overrides

LOG = logging.getLogger(__name__)

_IDENTITY = [field.name for field in fields(Caller) if field.compare]  # not the token, nor the catalog


class OpaPolicy:
    """Raises `Unavailable` when it gets no decision: a refusal would tell clients that their images are gone."""

    def __init__(self, context: PluginContext) -> None:
        self._server = OpaServer(context)
        for path, *_ in Overrides(context).stamps():
            LOG.warning("The rules in %s do not apply, because the policy engine is opa", path)

    def decide(self, caller: Caller, action: str, targets: Sequence[Mapping[str, object]], /) -> Sequence[bool]:
        if not targets:
            return []
        identity = {name: getattr(caller, name) for name in _IDENTITY}
        query = {"input": {"action": action, "caller": identity, "targets": list(targets)}}
        return self._server.decisions(json.dumps(query, default=_as_json, separators=(",", ":")).encode(), len(targets))

    def close(self) -> None:
        self._server.close()


def _as_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=str)
    return value.isoformat() if isinstance(value, datetime) else str(value)
