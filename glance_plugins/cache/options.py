"""The cache's settings."""

from oslo_config import cfg

OPTS = [
    cfg.StrOpt("image_cache_dir", help="The cache's folder. Without one there is no cache."),
    cfg.StrOpt(
        "image_cache_driver",
        default="centralized_db",
        choices=("centralized_db", "sqlite", "xattr"),
        ignore_case=True,
        help="Where hits and times of use are kept.",
    ),
    cfg.IntOpt(
        "image_cache_max_size",
        default=10 << 30,
        min=0,
        metavar="BYTES",
        help="Bytes that the cache may take, partial files included.",
    ),
    cfg.IntOpt(
        "image_cache_stall_time",
        default=86400,
        min=0,
        help="Seconds without a write after which cleaning removes a partial file.",
    ),
    cfg.StrOpt("image_cache_sqlite_db", default="cache.db", help="The sqlite driver's file, in the cache's folder."),
]
