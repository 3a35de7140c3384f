"""The default policy rules of metadata definitions, which are Glance's."""

from glance_core import PluginContext
from glance_core.ports import Rule

_ADMIN = "rule:context_is_admin"
_OWN = "project_id:%(project_id)s"
_LISTER = f"{_ADMIN} or (role:reader and {_OWN})"
_READER = f"{_ADMIN} or (role:reader and ({_OWN} or 'public':%(visibility)s))"
_OPEN = "rule:metadef_default"

_READS = [
    *("get_metadef_namespace", "get_metadef_object", "get_metadef_objects", "get_metadef_property"),
    *("get_metadef_properties", "get_metadef_tag", "get_metadef_tags"),
    *("get_metadef_resource_type", "list_metadef_resource_types"),
]
_WRITES = [
    *(f"{verb}_metadef_{kind}" for verb in ("add", "modify") for kind in ("namespace", "object", "property", "tag")),
    *(f"delete_metadef_{kind}" for kind in ("namespace", "object", "tag", "tags")),
    *("add_metadef_tags", "remove_metadef_property"),
    *("add_metadef_resource_type_association", "remove_metadef_resource_type_association"),
]


def rules(context: PluginContext) -> list[Rule]:
    return [
        Rule("metadef_default", "", "Who could read metadata definitions under the former defaults.", scope="any"),
        Rule("metadef_admin", _ADMIN, "Who manages metadata definitions.", scope="any"),
        Rule("get_metadef_namespaces", _LISTER, "List metadef namespaces.", former_check=_OPEN),
        *(Rule(name, _READER, _described(name), former_check=_OPEN) for name in _READS),
        *(Rule(name, "rule:metadef_admin", _described(name)) for name in _WRITES),
    ]


def _described(name: str) -> str:
    return name.replace("_", " ").capitalize() + "."
