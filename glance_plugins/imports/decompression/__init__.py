"""The `image_decompression` import step."""

import re
from dataclasses import replace

from glance_core import PluginContext
from glance_core.errors import InvalidImageData
from glance_core.ports import Import, Payload, Workspace
from glance_plugins.archives.codecs import SIGNATURE_SIZE, codec_of
from glance_plugins.archives.streams import Decoded, Lookahead, Readable
from glance_plugins.imports.decompression import zip_archive

__all__ = ["Decompression"]

LHA_SIGNATURE = re.compile(rb"..-lh[0-7d]-", re.DOTALL)


class Decompression:
    runs_first = True  # every other step needs the unpacked data

    def __init__(self, context: PluginContext) -> None:
        pass

    def apply(self, payload: Payload, request: Import, workspace: Workspace, /) -> Payload:
        if payload.container_format == "compressed":
            return payload
        source = Lookahead(payload.stream)
        payload, head = replace(payload, stream=_Unpacked(source, payload)), source.peek(SIGNATURE_SIZE)
        if codec := codec_of(head):
            decoded = Decoded(source, codec, lambda _: workspace.checkpoint())
            return replace(payload, stream=_Unpacked(decoded, payload), size=None, path=None)
        if zip_archive.SIGNATURE.match(head):
            # A zip's directory is at its end, so it cannot be read as it arrives.
            member = zip_archive.OnlyFile(workspace.spool(payload), workspace.checkpoint)
            return replace(payload, stream=member, size=member.size, path=None)
        if LHA_SIGNATURE.match(head):
            raise InvalidImageData("LHA archives are not supported; use gzip, xz, zstd, bzip2 or zip.")
        return payload


class _Unpacked:
    """What is read out of a payload."""

    def __init__(self, content: Readable, payload: Payload) -> None:
        self._content, self._payload = content, payload

    def read(self, size: int, /) -> bytes:
        try:
            return self._content.read(size)
        except InvalidImageData:
            if self._payload.verify:  # A wrong digest says more: that this is not the archive that was published.
                self._payload.verify()
            raise

    def close(self) -> None:
        self._payload.stream.close()
