"""The core's own options, read once at start-up."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Self

from oslo_config import cfg

from glance_core.model.edits import Formats
from glance_core.model.values import MAX_INT64
from glance_core.runtime.context import PluginContext

_NO_LIMIT = "A negative number means no limit."

OPTS = [
    cfg.StrOpt("hashing_algorithm", default="sha512", help="The hashlib algorithm behind os_hash_value."),
    cfg.IntOpt("image_size_cap", default=1 << 40, min=1, max=MAX_INT64 + 1, help="Largest image, in bytes."),
    cfg.IntOpt("image_member_quota", default=128, help=f"Members that one image may have. {_NO_LIMIT}"),
    cfg.IntOpt("image_property_quota", default=128, help=f"Properties that one image may have. {_NO_LIMIT}"),
    cfg.IntOpt("image_location_quota", default=10, help=f"Locations that one image may have. {_NO_LIMIT}"),
    cfg.IntOpt("image_tag_quota", default=128, help=f"Tags that one image may have. {_NO_LIMIT}"),
    cfg.StrOpt(
        "user_storage_quota",
        default="0",
        help="Bytes that one project may store, over all copies; may end in KB, MB, GB or TB. 0 means no limit.",
    ),
    cfg.BoolOpt(
        "use_keystone_limits",
        default=False,
        help="Take per-project quotas from Keystone's unified limits, in place of user_storage_quota.",
    ),
    cfg.IntOpt("limit_param_default", default=25, min=1, help="Page size of a listing that gives no limit."),
    cfg.IntOpt("api_limit_max", default=1000, min=1, help="Largest page of a listing."),
    cfg.BoolOpt(
        "delayed_delete",
        default=False,
        help="Keep the data of a deleted image, with the status pending_delete, for glance-scrubber to remove.",
    ),
    cfg.IntOpt("scrub_time", default=0, min=0, max=10**10, help="Seconds that such data is kept at least."),
    cfg.IntOpt("scrub_pool_size", default=1, min=1, help="Images that glance-scrubber works on at once."),
    cfg.StrOpt(
        "metadata_encryption_key",
        secret=True,
        help="An AES key of 16, 24 or 32 characters, with which location URLs are encrypted in the database.",
    ),
    cfg.BoolOpt(
        "show_multiple_locations",
        default=False,
        help="Show an image's locations, which may hold credentials, and let PATCH change them.",
    ),
    cfg.BoolOpt("do_secure_hash", default=True, help="Read the data of an added location, to hash it."),
    cfg.IntOpt("http_retries", default=3, help="Attempts at reading that data."),
]
TASK_OPTS = [
    cfg.IntOpt(
        "task_time_to_live",
        default=48,
        min=0,
        max=1_000_000,
        deprecated_group="DEFAULT",
        help="Hours that a task's record is kept after it has ended.",
    )
]
FORMAT_OPTS = [
    cfg.ListOpt(
        "container_formats",
        default=["ami", "ari", "aki", "bare", "ovf", "ova", "docker", "compressed"],
        deprecated_group="DEFAULT",
        help="The values that container_format may take.",
    ),
    cfg.ListOpt(
        "disk_formats",
        default=["ami", "ari", "aki", "vhd", "vhdx", "vmdk", "raw", "qcow2", "vdi", "iso", "ploop"],
        deprecated_group="DEFAULT",
        help="The values that disk_format may take.",
    ),
]
PLUGIN_OPTS = [
    cfg.StrOpt("inspector", default="oslo", help="The glance_core.inspectors plugin that checks image data."),
    cfg.StrOpt("policy_engine", default="oslo", help="The glance_core.policy_engines plugin that grants access."),
]


@dataclass(frozen=True, kw_only=True)
class Settings:
    hashing_algorithm: str
    image_size_cap: int
    member_quota: int
    property_quota: int
    tag_quota: int
    location_quota: int
    storage_quota: int | None
    default_page_size: int
    max_page_size: int
    delayed_delete: bool
    scrub_seconds: int
    scrub_threads: int
    formats: Formats
    shows_locations: bool
    hashes_locations: bool
    hash_attempts: int
    task_hours: int
    encryption_key: str | None = field(repr=False)

    @classmethod
    def read(cls, context: PluginContext) -> Self:
        options = context.options(OPTS)
        formats = context.options(FORMAT_OPTS, "image_format")
        if options.metadata_encryption_key and len(options.metadata_encryption_key.encode()) not in (16, 24, 32):
            raise context.bad_option("metadata_encryption_key", "must be 16, 24 or 32 bytes long")
        if not is_usable_hash(options.hashing_algorithm):
            cause = f"{options.hashing_algorithm!r} is not a fixed-length hash that hashlib offers"
            raise context.bad_option("hashing_algorithm", cause)
        quota = re.fullmatch(r"([0-9]{1,30}) *(?:([KMGT]?)B)?", options.user_storage_quota or "0", re.I)
        if not quota:
            raise context.bad_option("user_storage_quota", "must be a whole number, then B, KB, MB, GB or TB")
        storage_quota = int(quota[1]) << 10 * " KMGT".index((quota[2] or " ").upper())
        return cls(
            hashing_algorithm=options.hashing_algorithm,
            image_size_cap=options.image_size_cap,
            member_quota=options.image_member_quota,
            property_quota=options.image_property_quota,
            tag_quota=options.image_tag_quota,
            storage_quota=None if options.use_keystone_limits else storage_quota or None,
            default_page_size=options.limit_param_default,
            max_page_size=options.api_limit_max,
            location_quota=options.image_location_quota,
            shows_locations=options.show_multiple_locations,
            hashes_locations=options.do_secure_hash,
            hash_attempts=options.http_retries,
            task_hours=context.options(TASK_OPTS, "task").task_time_to_live,
            encryption_key=options.metadata_encryption_key,
            scrub_seconds=options.scrub_time,
            scrub_threads=options.scrub_pool_size,
            delayed_delete=options.delayed_delete,
            formats={"disk_format": formats.disk_formats, "container_format": formats.container_formats},
        )


def is_usable_hash(name: str) -> bool:
    try:
        return 0 < hashlib.new(name, usedforsecurity=False).digest_size <= 64
    except (TypeError, ValueError):
        return False
