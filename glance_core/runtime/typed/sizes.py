"""Sizes with a unit. Every unit is a power of 1024, as in Glance's user_storage_quota."""

import re
from fractions import Fraction

from oslo_config import cfg

from glance_core.runtime.typed.written import Unclear

_MIB = 1 << 20
_BY_METAVAR = {"BYTES": 1, "MIB": _MIB}
# Libraries do not mark their sizes.
_BY_NAME = {
    **dict.fromkeys(["kafka_max_fetch_bytes", "producer_batch_size", "rabbit_quorum_max_memory_bytes"], 1),
    **dict.fromkeys(["max_logfile_size_mb", "rbd_store_chunk_size"], _MIB),
    **dict.fromkeys(["swift_store_large_object_size", "swift_store_large_object_chunk_size"], _MIB),
}
# A rate needs its capital B, since Mb/s is bits.
_SIZE = re.compile(r"([0-9][0-9_]{0,30}(?<!_)(?:\.[0-9]{1,9})?)\s*(?:([KMGTPE])i?B?|B|bytes?)((?<=(?-i:B))/s)?", re.I)
_RULE = "must be a number, or a number and a unit such as MiB or GiB"


def unit_of(opt: cfg.Opt) -> int | None:
    """Return the bytes that a plain 1 stands for, if the option is a size."""
    return _BY_METAVAR.get(opt.metavar or "") or _BY_NAME.get(opt.dest)


def in_units(text: str, unit: int, *, is_whole: bool = True) -> str:
    """Return a size as a plain number of `unit` bytes."""
    if re.fullmatch(r"[-+]?[0-9_]*" if is_whole else r"[-+0-9_.e]*", text):
        return text
    if not (size := _SIZE.fullmatch(text)):
        raise ValueError(f"{_RULE}, not {text[:40]!r}")
    count = Fraction(size[1].replace("_", "")) * 1024 ** " KMGTPE".index((size[2] or " ").upper()) / unit
    if not is_whole:
        return str(float(count))
    if count.denominator != 1 and (unit > 1 or not size[2]):
        raise Unclear(f"must be a whole number of {'MiB' if unit > 1 else 'bytes'}")
    return str(round(count))
