"""The `inject_image_metadata` import step."""

import re
from dataclasses import fields, replace

from oslo_config import cfg

from glance_core import Image, PluginContext
from glance_core.ports import Import, Payload, Workspace

SECTION = "inject_metadata_properties"
OPTS = [
    cfg.ListOpt("ignore_user_roles", default=["admin"], help="Imports by a caller with one of these roles get none."),
    cfg.DictOpt("inject", default={}, help="Properties to set on imported images, as name:value,name:value."),
]

MAX_NAME_LENGTH = 255
RESERVED_PREFIX = "os_glance"
RESERVED = frozenset(
    {field.name for field in fields(Image) if field.name != "properties"}
    | {"self", "file", "schema", "stores", "direct_url", "location", "deleted", "deleted_at"}
)
UNSTORABLE = re.compile("[\x00\ud800-\udfff\U00010000-\U0010ffff]")


class Injection:
    def __init__(self, context: PluginContext) -> None:
        options = context.options(OPTS, SECTION)
        # Most list options of an import stand in brackets, so operators write them here too.
        self._exempt_roles = {role.strip("[] ").lower() for role in options.ignore_user_roles}
        self._properties: dict[str, str] = options.inject
        for name, value in self._properties.items():
            if fault := _fault(name, value):
                raise context.bad_option("inject", f"property {name[:80]!a} {fault}", SECTION)

    def apply(self, payload: Payload, request: Import, workspace: Workspace, /) -> Payload:
        if not self._exempt_roles.isdisjoint(request.caller.roles):
            return payload
        return replace(payload, properties={**payload.properties, **self._properties})


def _fault(name: str, value: str) -> str | None:
    if name in RESERVED or name.startswith(RESERVED_PREFIX):
        return "has a reserved name"
    if len(name) > MAX_NAME_LENGTH:
        return f"has a name of more than {MAX_NAME_LENGTH} characters"
    if found := UNSTORABLE.search(name + value):
        return f"contains U+{ord(found[0]):04X}, which the catalog cannot store"
    return None
