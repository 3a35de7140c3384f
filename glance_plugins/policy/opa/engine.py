"""Putting a batch of questions to OPA as one query."""

import json
from collections.abc import Mapping, Sequence, Set
from dataclasses import fields
from datetime import datetime

from oslo_config import cfg

from glance_core import Caller, PluginContext, get_logger
from glance_plugins.policy.opa.server import SECTION, OpaServer
from glance_plugins.policy.overrides import Overrides

LOG = get_logger(__name__)

QUERY_OPTS = [
    cfg.ListOpt("target_keys", help="Send only these keys of a target, which is faster. By default all are sent."),
]
_IDENTITY = [field.name for field in fields(Caller) if field.compare]  # not the token, nor the catalog


class OpaPolicy:
    """A policy engine that asks an OPA server.

    It raises `Unavailable` when it gets no decision, because a refusal would tell clients that their images are gone.
    """

    def __init__(self, context: PluginContext) -> None:
        self._server = OpaServer(context)
        self._keys = context.options(QUERY_OPTS, SECTION).target_keys
        for path, *_ in Overrides(context).stamps():
            LOG.warning("The rules in %s do not apply, because the policy engine is opa", path)

    def decide(self, caller: Caller, action: str, targets: Sequence[Mapping[str, object]], /) -> Sequence[bool]:
        if not targets:
            return []
        if self._keys:
            targets = [{key: target[key] for key in self._keys if key in target} for target in targets]
        texts = [_json(target) for target in targets]
        distinct = list(dict.fromkeys(texts))
        identity = _json({name: getattr(caller, name) for name in _IDENTITY})
        query = f'{{"input":{{"action":{_json(action)},"caller":{identity},"targets":[{",".join(distinct)}]}}}}'
        verdicts = dict(zip(distinct, self._server.decisions(query.encode(), len(distinct)), strict=True))
        return [verdicts[text] for text in texts]

    def close(self) -> None:
        self._server.close()


def _as_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=str)
    return value.isoformat() if isinstance(value, datetime) else str(value)


_json = json.JSONEncoder(default=_as_json, separators=(",", ":")).encode
