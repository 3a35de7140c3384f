"""The `no_op` import step, which Glance's sample config lists."""

from glance_core import PluginContext
from glance_core.ports import Import, Payload, Workspace


class NoOp:
    def __init__(self, context: PluginContext) -> None:
        pass

    def apply(self, payload: Payload, request: Import, workspace: Workspace, /) -> Payload:
        return payload
