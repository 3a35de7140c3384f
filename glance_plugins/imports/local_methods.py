"""The import methods whose data the service already has."""

from glance_core import PluginContext, Status
from glance_core.ports import Import, Payload, Workspace


class _WithoutParameters:
    def __init__(self, context: PluginContext) -> None:
        pass

    def check(self, request: Import, /) -> None:
        pass


class GlanceDirect(_WithoutParameters):
    starts_from = Status.UPLOADING

    def open(self, request: Import, workspace: Workspace, /) -> Payload:
        return workspace.staged()


class CopyImage(_WithoutParameters):
    starts_from = Status.ACTIVE

    def open(self, request: Import, workspace: Workspace, /) -> Payload:
        return workspace.stored()
