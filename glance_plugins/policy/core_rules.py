"""The default rules of the core's own use cases: Glance's names, check strings and scopes."""

from typing import Literal

from glance_core.ports import Rule

ADMIN = "rule:context_is_admin"
_OWN = "project_id:%(project_id)s"
_OWN_OR_MEMBER = f"{_OWN} or project_id:%(member_id)s"
_VISIBLE = f"({_OWN_OR_MEMBER} or 'community':%(visibility)s or 'public':%(visibility)s or 'shared':%(visibility)s)"
_CREATOR = f"(role:member and {_OWN} and project_id:%(owner)s)"

_OWN_MEMBER = f"{ADMIN} or (role:member and {_OWN})"
_OWN_READER = f"{ADMIN} or (role:reader and {_OWN})"
_DOWNLOADER = f"{ADMIN} or (role:member and {_VISIBLE})"
_SHARE_READER = f"{ADMIN} or role:reader and ({_OWN_OR_MEMBER})"

# What a rule checked before roles and scopes. It still counts where enforce_new_defaults is off.
_OPEN = "rule:default"

Row = tuple[str, str, str | None, str]  # name, check, former check, what it guards

_UNSCOPED: list[Row] = [
    ("default", "", ADMIN, "Whatever a rule refers to that is not defined."),
    ("context_is_admin", "role:admin", None, "Who is an admin, and sees every project's images."),
    ("service_api", "role:service or role:admin", None, "Who counts as another service."),
]

_IMAGES: list[Row] = [
    ("add_image", f"{ADMIN} or {_CREATOR}", _OPEN, "Create an image."),
    ("delete_image", _OWN_MEMBER, _OPEN, "Delete an image."),
    (
        "get_image",
        f"{ADMIN} or (role:reader and {_VISIBLE})",
        _OPEN,
        "Show an image, or know that it exists.",
    ),
    ("get_images", _OWN_READER, _OPEN, "List images."),
    ("modify_image", _OWN_MEMBER, _OPEN, "Edit an image or its tags, stage data, or import it."),
    ("publicize_image", ADMIN, None, "Make an image public."),
    ("communitize_image", _OWN_MEMBER, _OPEN, "Give an image community visibility."),
    ("download_image", _DOWNLOADER, _OPEN, "Download an image's data."),
    ("download_from_store", _DOWNLOADER, None, "Prefer certain stores for a download."),
    ("upload_image", _OWN_MEMBER, _OPEN, "Upload an image's data."),
    ("delete_image_location", ADMIN, _OPEN, "Remove one copy of an image's data."),
    ("get_image_location", _OWN_READER, _OPEN, "Look at an image's copies in order to remove one."),
    ("set_image_location", _OWN_MEMBER, _OPEN, "Add or reorder locations by PATCH."),
    (
        "add_image_location",
        f"rule:service_api or {_CREATOR}",
        None,
        "Add a location through the locations API.",
    ),
    ("fetch_image_location", "rule:service_api", None, "Read locations through the locations API."),
    ("add_member", _OWN_MEMBER, _OPEN, "Share an image with a project."),
    ("delete_member", _OWN_MEMBER, _OPEN, "Stop sharing an image with a project."),
    ("get_member", _SHARE_READER, _OPEN, "Show one member of an image."),
    ("get_members", _SHARE_READER, _OPEN, "List an image's members."),
    (
        "modify_member",
        f"{ADMIN} or (role:member and project_id:%(member_id)s)",
        _OPEN,
        "Accept or reject a share.",
    ),
    ("deactivate", _OWN_MEMBER, _OPEN, "Deactivate an image."),
    ("reactivate", _OWN_MEMBER, _OPEN, "Reactivate an image."),
    ("copy_image", ADMIN, None, "Copy an image's data into further stores."),
]

_SERVICE: list[Row] = [
    ("get_task", _OPEN, _OPEN, "Unused; see tasks_api_access."),
    ("get_tasks", _OPEN, _OPEN, "Unused; see tasks_api_access."),
    ("add_task", _OPEN, _OPEN, "Unused; see tasks_api_access."),
    ("modify_task", _OPEN, None, "Unused; see tasks_api_access."),
    ("tasks_api_access", ADMIN, None, "Use /v2/tasks."),
    ("stores_info_detail", f"{ADMIN} or rule:service_api", ADMIN, "Read the stores' types and settings."),
]


def _rules(rows: list[Row], scope: Literal["project", "any"]) -> list[Rule]:
    return [Rule(name, check, text, scope=scope, former_check=former) for name, check, former, text in rows]


RULES = [*_rules(_UNSCOPED, "any"), *_rules(_IMAGES, "project"), *_rules(_SERVICE, "project")]
