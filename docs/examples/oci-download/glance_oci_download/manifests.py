"""Finding the disk: from an index to a manifest, and from that to a layer."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from glance_core.errors import Invalid
from glance_oci_download.reference import DIGEST
from glance_oci_download.registry import Registry

MAX_INDEXES = 3
# OpenStack's names for architectures, and Go's, which OCI uses.
_GO_NAMES = {"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm"}


@dataclass(frozen=True)
class Descriptor:
    digest: str
    size: int
    title: str
    architecture: str
    is_file: bool


def resolve(registry: Registry, version: str, architecture: str | None) -> tuple[str, Mapping[str, Any]]:
    """Return the digest and content of the one manifest that fits."""
    for _ in range(MAX_INDEXES + 1):
        digest, document = registry.manifest(version)
        if "manifests" not in document:
            return digest, document
        # Attestations stand in an index under the architecture `unknown`.
        entries = [each for each in _descriptors(document["manifests"]) if each.architecture != "unknown"]
        fitting = [each for each in entries if not architecture or each.architecture in ("", _go_name(architecture))]
        if len(fitting) != 1:
            choices = _listed(f"{each.architecture or 'any'} ({each.digest})" for each in fitting or entries)
            raise Invalid(f"{len(fitting)} entries of the index fit; give an architecture or digest of: {choices}.")
        version = fitting[0].digest
    raise Invalid(f"The indexes are nested more than {MAX_INDEXES} deep.")


def disk_layer(manifest: Mapping[str, Any], title: str | None) -> Descriptor:
    files = [each for each in _descriptors(manifest.get("layers")) if each.is_file]
    if not files:
        raise Invalid("The artifact holds no file. A container image, even with a disk inside, cannot be imported.")
    fitting = [each for each in files if title in (None, each.title)]
    if len(fitting) != 1:
        raise Invalid(f"{len(fitting)} files of the artifact fit; give a file of: {_listed(f.title for f in files)}.")
    return fitting[0]


def _descriptors(entries: Any) -> list[Descriptor]:
    try:
        return [_descriptor(entry) for entry in entries]
    except (TypeError, KeyError, AttributeError, ValueError):
        raise Invalid("The manifest is malformed, or has a digest that is neither SHA-256 nor SHA-512.") from None


def _descriptor(entry: Mapping[str, Any]) -> Descriptor:
    if not DIGEST.fullmatch(entry["digest"]) or type(entry["size"]) is not int or entry["size"] < 0:
        raise ValueError
    annotations, media_type = entry.get("annotations") or {}, entry.get("mediaType", "")
    title = str(annotations.get("org.opencontainers.image.title", ""))
    # ORAS gives a plain file the media type of a tar, and a title. It marks a real tar for unpacking.
    is_tar = (".tar" in media_type and not title) or annotations.get("io.deis.oras.content.unpack") == "true"
    return Descriptor(
        digest=entry["digest"],
        size=entry["size"],
        title=title,
        architecture=_go_name(str((entry.get("platform") or {}).get("architecture", ""))),
        is_file=not is_tar and media_type != "application/vnd.oci.empty.v1+json",
    )


def _go_name(architecture: str) -> str:
    return _GO_NAMES.get(architecture.lower(), architecture.lower())


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names)[:2000] or "none"
