"""The `inject_image_metadata` import step."""

from dataclasses import replace

from oslo_config import cfg

from glance_core import PluginContext, checked_property
from glance_core.errors import Forbidden, Invalid, quoted
from glance_core.ports import Import, Payload, Workspace

SECTION = "inject_metadata_properties"
OPTS = [
    cfg.ListOpt("ignore_user_roles", default=["admin"], help="Imports by a caller with one of these roles get none."),
    cfg.DictOpt("inject", default={}, help="Properties to set on imported images, as name:value,name:value."),
]


class Injection:
    def __init__(self, context: PluginContext) -> None:
        options = context.options(OPTS, SECTION)
        # Most list options of an import stand in brackets, so operators write them here too.
        self._exempt_roles = {role.strip("[] ").lower() for role in options.ignore_user_roles}
        self._properties: dict[str, str] = options.inject
        for name, value in self._properties.items():
            try:
                checked_property(name, value)
            except (Forbidden, Invalid) as error:
                raise context.bad_option("inject", f"cannot set {quoted(name)}: {error}", SECTION) from None

    def apply(self, payload: Payload, request: Import, workspace: Workspace, /) -> Payload:
        if not self._exempt_roles.isdisjoint(request.caller.roles):
            return payload
        return replace(payload, properties={**payload.properties, **self._properties})
