"""The `image_decompression` import step."""

import re
from dataclasses import replace

from glance_core import PluginContext
from glance_core.errors import InvalidImageData
from glance_core.ports import Import, Payload, Workspace
from glance_plugins.imports.decompression import zip_archive
from glance_plugins.imports.decompression.codecs import CODECS, SIGNATURE_SIZE
from glance_plugins.imports.decompression.streams import Decoded, Lookahead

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
        payload, head = replace(payload, stream=source), source.peek(SIGNATURE_SIZE)
        for codec in CODECS:
            if codec.signature.match(head):
                decoded = Decoded(source, codec, workspace.checkpoint, payload.verify)
                return replace(payload, stream=decoded, size=None, path=None)
        if zip_archive.SIGNATURE.match(head):
            # A zip's directory is at its end, so it cannot be read as it arrives.
            member = zip_archive.OnlyFile(workspace.spool(payload), workspace.checkpoint)
            return replace(payload, stream=member, size=member.size, path=None)
        if LHA_SIGNATURE.match(head):
            raise InvalidImageData("LHA archives are not supported; use gzip, xz, zstd, bzip2 or zip.")
        return payload
