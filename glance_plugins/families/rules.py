"""The default policy rules of families. A target has the family's `name`, and its `owner` and `project_id`."""

from glance_core import PluginContext
from glance_core.ports import Rule

_ADMIN = "rule:context_is_admin"
_OWN_MEMBER = f"{_ADMIN} or (role:member and project_id:%(project_id)s)"


def rules(context: PluginContext) -> list[Rule]:
    return [
        Rule("get_family", f"{_ADMIN} or role:reader", "Show a family, or one whose current build is visible."),
        Rule("get_families", f"{_ADMIN} or (role:reader and project_id:%(project_id)s)", "List families."),
        Rule("modify_family", _OWN_MEMBER, "Make a family, change its settings, or run its retention."),
        Rule("delete_family", _OWN_MEMBER, "Delete a family, and none of its images."),
        Rule("set_family_source", _ADMIN, "Set, change or remove the upstream that a family follows."),
        Rule("check_family", _OWN_MEMBER, "Have a family's source checked now."),
    ]
