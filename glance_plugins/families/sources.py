"""A family's `source`: checking it, and asking its plugin for the newest build."""

import hashlib
import json
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from glance_core import PluginContext, checked_property
from glance_core.errors import ConfigError, Invalid, Unavailable, quoted
from glance_plugins.families import presets
from glance_plugins.families.port import GROUP, Published, Source

MAX_BYTES = 256 << 10
_DIGEST_LENGTHS = {"sha256": 64, "sha512": 128}


@dataclass(frozen=True, kw_only=True)
class Upstream:
    """A source with its preset filled in. `settings` are those of its type."""

    type: str
    settings: Mapping[str, object] = field(repr=False)
    disk_format: str | None
    min_disk: int
    min_ram: int
    properties: Mapping[str, str]

    @property
    def key(self) -> str:
        """What the versions of one series have in common. New credentials or keys do not change it."""
        series = {name: value for name, value in self.settings.items() if name not in ("keys", "signature")}
        if isinstance(url := series.get("url"), str):
            series["url"] = url.partition("?")[0].rpartition("@")[2]
        return hashlib.sha256(json.dumps([self.type, series], sort_keys=True).encode()).hexdigest()


class Sources:
    """The kinds of source. Each is loaded when a family first needs it."""

    def __init__(self, context: PluginContext) -> None:
        self._context, self._lock, self._reading = context, threading.Lock(), threading.Lock()
        self._plugins: dict[str, Source] = {}

    def check(self, source: object) -> None:
        """Raise `Invalid` unless the source is understood, and its address may be fetched."""
        try:
            size = len(json.dumps(source, allow_nan=False))
        except (TypeError, ValueError, RecursionError):
            raise Invalid("source must hold only what JSON can.") from None
        if not isinstance(source, dict) or size > MAX_BYTES:
            raise Invalid(f"source must be null, or an object of up to {MAX_BYTES >> 10} KiB.")
        upstream = self.upstream(source)
        self._plugin(upstream.type).check(upstream.settings)

    def upstream(self, source: Mapping[str, object]) -> Upstream:
        own: dict[str, Any] = dict(presets.expanded(source))
        if not isinstance(kind := own.pop("type", None), str):
            raise Invalid('A source needs a "preset", such as debian-13, or a "type", such as checksums.')
        if not isinstance(own.pop("paused", False), bool):
            raise Invalid("The source's paused must be true or false.")
        formats = self._context.settings.disk_formats
        if (disk_format := own.pop("disk_format", None)) is not None and disk_format not in formats:
            raise Invalid(f"The source's disk_format must be one of {', '.join(formats)}; not {quoted(disk_format)}.")
        sizes = {name: own.pop(name, 0) for name in ("min_disk", "min_ram")}
        for name, size in sizes.items():
            if type(size) is not int or not 0 <= size < 2**31:
                raise Invalid(f"The source's {name} must be a whole number, not {quoted(size)}.")
        if not isinstance(given := own.pop("properties", {}), dict):
            raise Invalid("The source's properties must be an object.")
        properties = {
            name: text for name, value in given.items() if (text := checked_property(name, value)) is not None
        }
        return Upstream(type=kind, settings=own, disk_format=disk_format, properties=properties, **sizes)

    def latest(self, upstream: Upstream, checkpoint: Callable[[], None]) -> Published:
        """Return the newest build. A process reads one source at a time, since a feed may take much memory."""
        while not self._reading.acquire(timeout=0.5):
            checkpoint()
        try:
            published = self._plugin(upstream.type).latest(upstream.settings, checkpoint)
        finally:
            self._reading.release()
        length = _DIGEST_LENGTHS.get(published.algorithm)
        if not length or not re.fullmatch(f"[0-9a-f]{{{length}}}", published.digest) or "#" in published.url:
            raise Unavailable(f"Source {upstream.type} gave a malformed digest or URL.")
        if published.version is not None and not re.fullmatch("[ -~]{1,255}", published.version):
            raise Invalid(f"The version {quoted(published.version)} is not up to 255 characters of ASCII.")
        return published

    def _plugin(self, kind: str) -> Source:
        with self._lock:
            if kind not in self._plugins:
                try:
                    self._plugins[kind] = self._context.load(GROUP, kind)
                except ConfigError as error:
                    raise Invalid(f"The source's type cannot be used: {error}.") from None
            return self._plugins[kind]


def disk_format_of(upstream: Upstream, published: Published) -> str:
    """Return the format that the source states, or else the one in the file's name, or else qcow2."""
    named = re.search(r"\.(qcow2|raw|iso|vmdk|vhdx?|vdi)(\.[a-z0-9]+){0,2}$", urlsplit(published.url).path.lower())
    return upstream.disk_format or published.disk_format or (named[1] if named else "qcow2")
