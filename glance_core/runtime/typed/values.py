"""Choosing how to read a value, from its option's type."""

import re
from contextlib import suppress
from typing import Any

from oslo_config import cfg, types

from glance_core.runtime.typed import lists, scalars, sizes
from glance_core.runtime.typed.written import Unclear, Written, raw_text

_WORDS = (types.Boolean, types.Number, types.Range, types.HostAddress, types.Hostname, types.IPAddress)


def read(opt: cfg.Opt, value: Any) -> Any:
    """Return the option's value, or raise `ValueError`. A type that is not oslo.config's gets the text as it is."""
    _refuse_swallowed_secret(opt, value)
    if not opt.multi:
        return opt.type(_as_meant(opt, value) if isinstance(value, str) and value != opt.default else value)
    lines = [value] if isinstance(value, str) else value  # a variable has one
    if isinstance(opt.type, types.MultiString) and value != opt.default:
        lines = [each for line in lines for each in lists.repeated(opt.dest, line, is_secret=opt.secret)]
    return [opt.type(each) for each in lines]


def doubt(opt: cfg.Opt, value: str) -> str | None:
    """Say how a value is read, where that is as in Glance and may not be what was meant."""
    is_bare = _is_string(opt.type) and not scalars.is_text_option(opt.dest) and raw_text(value)[:1] not in "\"'"
    with suppress(ValueError):  # whoever reads the option refuses it
        if _is_flat_list(opt.type) and lists.may_lack_commas(opt.dest, value):
            return "is read as one item with spaces in it. Separate items with commas, or put the one in quotes"
        if is_bare and re.search(r"\s[#;]\s", _as_meant(opt, value)):
            return "is read with what looks like a comment as part of it. If that is right, put it all in quotes"
    return None


def _refuse_swallowed_secret(opt: cfg.Opt, value: Any) -> None:
    """A value that is no secret may be quoted in an error, or served, as a store's description is."""
    for text in value if isinstance(value, list) else [value]:
        if isinstance(text, Written) and not opt.secret and (name := scalars.swallowed_secret(text)):
            raise Unclear(f"the line of {name} is indented, which makes it part of this value")


def _as_meant(opt: cfg.Opt, value: str) -> Any:
    kind: Any = opt.type
    if _is_flat_list(kind):
        found = lists.items(opt.dest, value, has_bounds=kind.bounds)
        if len(found) < kind.min_length:
            raise ValueError(f"needs at least {kind.min_length} items")
        return found
    if type(kind) is types.Dict and type(kind.value_type) is types.String and kind.key_value_separator == ":":
        pairs = lists.pairs(opt.dest, value)
        if len(pairs) < kind.min_length:
            raise ValueError(f"needs at least {kind.min_length} pairs")
        return {key: kind.value_type(entry) for key, entry in pairs.items()}
    if unit := sizes.unit_of(opt):
        return sizes.in_units(scalars.word(value), unit, is_whole=not isinstance(kind, types.Float))
    if isinstance(kind, _WORDS) or kind in (int, float) or getattr(kind, "choices", None):
        return value if value in (getattr(kind, "choices", None) or ()) else scalars.word(value)
    if _is_string(kind):
        return scalars.string(opt.dest, value, is_secret=opt.secret)
    return str(value)


def _is_string(kind: object) -> bool:
    return kind is str or type(kind) in (types.String, types.URI)


def _is_flat_list(kind: object) -> bool:
    return type(kind) is types.List and (_is_string(kind.item_type) or isinstance(kind.item_type, _WORDS))
