"""The core's own options, read once at start-up."""

from collections.abc import Sequence
from dataclasses import dataclass

from oslo_config import cfg

from glance_core.model.values import MAX_INT64, is_usable_hash
from glance_core.runtime.config import Config

_NO_LIMIT = "A negative number means no limit."

OPTS = [
    cfg.StrOpt("hashing_algorithm", default="sha512", help="The hashlib algorithm behind os_hash_value."),
    cfg.IntOpt(
        "image_size_cap", default=1 << 40, min=1, max=MAX_INT64 + 1, metavar="BYTES", help="Largest image, in bytes."
    ),
    cfg.IntOpt("image_member_quota", default=128, help=f"Members that one image may have. {_NO_LIMIT}"),
    cfg.IntOpt("image_property_quota", default=128, help=f"Properties that one image may have. {_NO_LIMIT}"),
    cfg.IntOpt("image_location_quota", default=10, help=f"Locations that one image may have. {_NO_LIMIT}"),
    cfg.IntOpt("image_tag_quota", default=128, help=f"Tags that one image may have. {_NO_LIMIT}"),
    cfg.StrOpt(
        "user_storage_quota",
        default="0",
        metavar="BYTES",
        help="Bytes that one project may store, over all copies. 0 means no limit.",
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
    cfg.BoolOpt(
        "show_multiple_locations",
        default=False,
        help="Show an image's locations, which may hold credentials, and let PATCH change them.",
    ),
    cfg.BoolOpt("do_secure_hash", default=True, help="Read the data of an added location, to hash it."),
    cfg.IntOpt("http_retries", default=3, help="Attempts at reading that data."),
    cfg.StrOpt(
        "worker_self_reference_url",
        help="The URL at which other nodes reach this one, to pass on requests for data that is staged here.",
    ),
    cfg.StrOpt(
        "public_endpoint",
        help="The service's URL in version documents, if not that of the request. "
        "It also stands in for worker_self_reference_url.",
    ),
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
REPAIR_OPTS = [
    cfg.FloatOpt(
        "grace_seconds",
        default=2.0,
        min=0,
        max=3600,
        help="Seconds that store check and store drain give a running request to get from the record to the store, "
        "before they judge or delete data.",
    )
]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The core's own options, under their names in the config. `user_storage_quota` is in bytes, or None if off."""

    hashing_algorithm: str
    image_size_cap: int
    image_member_quota: int
    image_property_quota: int
    image_location_quota: int
    image_tag_quota: int
    user_storage_quota: int | None
    use_keystone_limits: bool
    limit_param_default: int
    api_limit_max: int
    delayed_delete: bool
    scrub_time: int
    scrub_pool_size: int
    show_multiple_locations: bool
    do_secure_hash: bool
    http_retries: int
    worker_self_reference_url: str | None
    public_endpoint: str | None
    task_time_to_live: int
    container_formats: Sequence[str]
    disk_formats: Sequence[str]
    grace_seconds: float


def read_settings(config: Config) -> Settings:
    options = config.options(OPTS)
    if not is_usable_hash(options.hashing_algorithm):
        cause = f"{options.hashing_algorithm!r} is not a fixed-length hash that hashlib offers"
        raise config.bad_option("hashing_algorithm", cause)
    quota = options.user_storage_quota or "0"
    if not quota.isdecimal() or len(quota) > 50:
        raise config.bad_option("user_storage_quota", "must be a whole number, or a number and a unit such as GiB")
    options.user_storage_quota = None if options.use_keystone_limits else int(quota) or None
    return Settings(
        **vars(options),
        **vars(config.options(TASK_OPTS, "task")),
        **vars(config.options(FORMAT_OPTS, "image_format")),
        **vars(config.options(REPAIR_OPTS, "repair")),
    )
