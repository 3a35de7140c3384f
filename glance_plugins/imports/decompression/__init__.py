"""The `image_decompression` import step: it takes the disk out of compression and archives."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from glance_core import PluginContext
from glance_core.errors import Invalid, InvalidImageData
from glance_core.ports import Import, Payload, Workspace
from glance_plugins.archives.streams import Lookahead
from glance_plugins.imports.decompression.layers import Layers

__all__ = ["Decompression"]

AS_PUBLISHED = ("compressed", "aki", "ari")
TAR_CONTAINERS = ("ova", "ovf", "docker")


class Decompression:
    runs_first = True  # every other step needs the unpacked data

    def __init__(self, context: PluginContext) -> None:
        self._size_cap = context.settings.image_size_cap

    def apply(self, payload: Payload, request: Import, workspace: Workspace, /) -> Payload:
        is_guest_data = payload.from_service and payload.disk_format == "raw"
        if is_guest_data or payload.container_format in AS_PUBLISHED or payload.disk_format in AS_PUBLISHED:
            return payload
        source = Lookahead(payload.stream, payload.size)
        opens_tar = payload.container_format not in TAR_CONTAINERS
        layers = Layers(workspace, self._size_cap, disk_format=payload.disk_format, opens_tar=opens_tar)
        with ExitStack() as on_failure:
            on_failure.callback(layers.close)
            with _also_blaming_the_digest(payload):
                disk = layers.open(source, payload.path)
            is_unpacked = disk.content is not source
            watch = payload.watch_unpacked(disk.name) if is_unpacked and payload.watch_unpacked else None
            on_failure.pop_all()
        stream = _Disk(disk.content, layers, payload, watch)
        if not is_unpacked:
            return replace(payload, stream=stream)
        return replace(payload, stream=stream, size=disk.content.size, path=None, watch_unpacked=None)


class _Disk:
    """The disk's bytes. They end only once everything around them has been read and found sound."""

    def __init__(
        self, content: Lookahead, layers: Layers, payload: Payload, watch: Callable[[bytes], None] | None
    ) -> None:
        self._content, self._layers, self._payload, self._watch = content, layers, payload, watch

    def read(self, size: int, /) -> bytes:
        with _also_blaming_the_digest(self._payload):
            if not (piece := self._content.read(size)):
                self._layers.finish()
        if self._watch:
            self._watch(piece)
        return piece

    def close(self) -> None:
        self._layers.close()
        self._payload.stream.close()


@contextmanager
def _also_blaming_the_digest(payload: Payload) -> Iterator[None]:
    """Add to a refusal that the digest is wrong, if it is: then this may not be the archive that was published."""
    try:
        yield
    except InvalidImageData as refusal:
        try:
            if payload.verify:
                payload.verify()
        except Invalid as mismatch:
            raise InvalidImageData(f"{refusal} {mismatch}") from None
        raise
