"""A file store on a claim that every API Pod mounts."""

from collections.abc import Mapping
from typing import Any

from glance_k8s.operator import Mount, StoreNeeds, StoreSpec
from glance_k8s.operator.backends import OBJECT_NAME

_SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "required": ["claimName"],
    "properties": {
        "claimName": OBJECT_NAME,
        "path": {"type": "string", "maxLength": 200, "pattern": r"^(/[A-Za-z0-9_][-.A-Za-z0-9_]*){2,}\Z"},
    },
}


class FileBackend:
    schema: Mapping[str, Any] = _SCHEMA

    def needs(self, store: StoreSpec, /) -> StoreNeeds:
        # Locations record the path, so a claim that already holds images must appear where it did.
        path = store.settings.get("path", f"/var/lib/glance/stores/{store.name}")
        return StoreNeeds(
            options={"filesystem_store_datadir": path},
            mounts=[Mount(path, {"persistentVolumeClaim": {"claimName": store.settings["claimName"]}})],
        )
