"""The default rules: Glance's names, check strings and scopes."""

from collections.abc import Iterator

from oslo_policy import policy

ADMIN = "rule:context_is_admin"
_OWN = "project_id:%(project_id)s"
_OWN_OR_MEMBER = f"{_OWN} or project_id:%(member_id)s"
_VISIBLE = f"({_OWN_OR_MEMBER} or 'community':%(visibility)s or 'public':%(visibility)s or 'shared':%(visibility)s)"
_CREATOR = f"(role:member and {_OWN} and project_id:%(owner)s)"

_OWN_MEMBER = f"{ADMIN} or (role:member and {_OWN})"
_OWN_READER = f"{ADMIN} or (role:reader and {_OWN})"
_DOWNLOADER = f"{ADMIN} or (role:member and {_VISIBLE})"
_SHARE_READER = f"{ADMIN} or role:reader and ({_OWN_OR_MEMBER})"
_METADEF_READER = f"{ADMIN} or (role:reader and ({_OWN} or 'public':%(visibility)s))"
_METADEF_ADMIN = "rule:metadef_admin"

# What a rule checked before roles and scopes. It still counts where enforce_new_defaults is off.
_OPEN = "rule:default"
_METADEF_OPEN = "rule:metadef_default"
_CACHE_MANAGER = "rule:manage_image_cache"

Row = tuple[str, str, str | None, str]  # name, check, former check, what it guards

_UNSCOPED: list[Row] = [
    ("default", "", ADMIN, "Whatever a rule refers to that is not defined."),
    ("context_is_admin", "role:admin", None, "Who is an admin, and sees every project's images."),
    ("service_api", "role:service or role:admin", None, "Who counts as another service."),
    ("metadef_default", "", None, "Who could read metadata definitions under the former defaults."),
    ("metadef_admin", ADMIN, None, "Who manages metadata definitions."),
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
    ("manage_image_cache", ADMIN, None, "Manage the image cache through its older routes."),
    ("list_cached_nodes", ADMIN, None, "List the nodes that have an image in their cache."),
    ("cache_image", ADMIN, _CACHE_MANAGER, "Queue an image for caching."),
    ("cache_list", ADMIN, _CACHE_MANAGER, "List cached and queued images."),
    ("cache_delete", ADMIN, _CACHE_MANAGER, "Take images out of the cache or its queue."),
    ("cache_clean", ADMIN, None, "Remove stalled and invalid cache files."),
    ("cache_prune", ADMIN, None, "Shrink the cache to its maximum size."),
    ("stores_info_detail", f"{ADMIN} or rule:service_api", ADMIN, "Read the stores' types and settings."),
]

_METADEF_READS = [
    *("get_metadef_namespace", "get_metadef_object", "get_metadef_objects", "get_metadef_property"),
    *("get_metadef_properties", "get_metadef_tag", "get_metadef_tags"),
    *("get_metadef_resource_type", "list_metadef_resource_types"),
]
_METADEF_WRITES = [
    *(f"{verb}_metadef_{kind}" for verb in ("add", "modify") for kind in ("namespace", "object", "property", "tag")),
    *(f"delete_metadef_{kind}" for kind in ("namespace", "object", "tag", "tags")),
    *("add_metadef_tags", "remove_metadef_property"),
    *("add_metadef_resource_type_association", "remove_metadef_resource_type_association"),
]


def _metadef_rows() -> Iterator[Row]:
    def described(name: str) -> str:
        return name.replace("_", " ").capitalize() + "."

    yield "get_metadef_namespaces", _OWN_READER, _METADEF_OPEN, "List metadef namespaces."
    yield from ((name, _METADEF_READER, _METADEF_OPEN, described(name)) for name in _METADEF_READS)
    yield from ((name, _METADEF_ADMIN, None, described(name)) for name in _METADEF_WRITES)


def _rule(row: Row, scope_types: list[str] | None) -> policy.RuleDefault:
    name, check, former, description = row
    deprecated = None
    if former is not None:
        reason = "Rules now check roles and the project scope."
        deprecated = policy.DeprecatedRule(name, former, deprecated_reason=reason, deprecated_since="Wallaby")
    return policy.RuleDefault(name, check, description, deprecated_rule=deprecated, scope_types=scope_types)


def list_rules() -> list[policy.RuleDefault]:
    scoped = [*_IMAGES, *_SERVICE, *_metadef_rows()]
    return [*(_rule(row, None) for row in _UNSCOPED), *(_rule(row, ["project"]) for row in scoped)]
