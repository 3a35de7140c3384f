"""Locations that users and services bring, and how each change to an image's list of them applies."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from glance_core.errors import Conflict, Forbidden, Invalid
from glance_core.model import state_machine, values
from glance_core.model.image import Image, Location, Status
from glance_core.model.redaction import without_s3_keys

HASH_ALGORITHMS = ("md5", "sha1", "sha256", "sha512")
FILE_SCHEMES = ("file", "filesystem")
UNREADABLE = "cannot be read: metadata_encryption_key is missing or wrong."


@dataclass(frozen=True)
class Offer:
    """A location as a request gives it, with the digests that it claims and the size that its store reports."""

    location: Location
    digests: Mapping[str, str] = field(default_factory=dict)
    size: int | None = None


def scheme_of(url: str) -> str:
    return url.partition(":")[0]


def is_unreadable(location: Location) -> bool:
    """Return whether the location is no URL. The repository hands over what it cannot decrypt as it is stored."""
    return ":" not in location.url


def parsed_offer(document: object) -> Offer:
    if not isinstance(document, Mapping) or not isinstance(document.get("metadata"), Mapping):
        raise Invalid("A location must be an object with a url, and an object as its metadata.")
    url = values.text("A location's url", document.get("url"))
    if not _is_text_tree(values.document("A location's metadata", document["metadata"])):
        raise Invalid("A location's metadata may hold only strings, lists and objects.")
    digests = document.get("validation_data", {})
    required = {"os_hash_algo", "os_hash_value"}
    if not isinstance(digests, Mapping) or (digests and digests.keys() - {"checksum"} != required):
        raise Invalid("validation_data needs os_hash_algo and os_hash_value, and may have checksum.")
    digests = {name: values.text(name, value, max_length=128) for name, value in digests.items()}
    digests |= {name: digests[name].lower() for name in digests.keys() - {"os_hash_algo"}}
    return Offer(Location(url, dict(document["metadata"])), digests)


def is_digest(algorithm: str, text: object) -> bool:
    length = 2 * hashlib.new(algorithm, usedforsecurity=False).digest_size
    return isinstance(text, str) and len(text) == length and bool(re.fullmatch("[0-9a-fA-F]+", text))


def add(image: Image, offer: Offer, position: int | None, hash_algorithm: str) -> Image:
    """Insert a location, at the end if there is no position. It makes a queued image active."""
    _check_status(image, Status.ACTIVE, Status.QUEUED)
    image = state_machine.without_rejected_location(image)
    if without_s3_keys(offer.location.url) in {without_s3_keys(each.url) for each in image.locations}:
        raise Invalid("The image already has that location.")
    locations = list(image.locations)
    locations.insert(len(locations) if position is None else position, offer.location)
    image = replace(_with_digests(image, offer.digests, hash_algorithm), locations=tuple(locations))
    if image.status is Status.QUEUED:
        return state_machine.move(replace(image, size=offer.size), Status.ACTIVE)
    return image


def replace_all(image: Image, offers: Sequence[Offer], hash_algorithm: str) -> Image:
    """Give an image its first locations, or put those that it has in another order."""
    _check_status(image, Status.ACTIVE, Status.QUEUED)
    image = state_machine.without_rejected_location(image)
    if image.locations:
        offers = _reordering(image.locations, offers)
    elif any(offer.size is None for offer in offers):  # meant as a reorder, so no store has vouched for them
        raise Conflict("The image lost its locations while they were being reordered.")
    image = replace(image, locations=())
    for offer in offers:
        image = add(image, offer, None, hash_algorithm)
    return image


def remove(image: Image, url: str) -> Image:
    _check_status(image, Status.ACTIVE)
    kept = tuple(each for each in image.locations if each.url != url)
    if not kept:
        raise Forbidden("This is the image's only copy; delete the image itself.")
    return replace(image, locations=kept)


def _reordering(locations: Sequence[Location], offers: Sequence[Offer]) -> list[Offer]:
    """Return the offers with the recorded URLs and stores, which the user may not change."""
    recorded = {without_s3_keys(each.url): each for each in locations}
    urls = [without_s3_keys(offer.location.url) for offer in offers]
    if sorted(urls) != sorted(without_s3_keys(each.url) for each in locations):
        raise Invalid("replace can only reorder an image's locations; use add and remove to change them.")
    reordered = []
    for url, offer in zip(urls, offers, strict=True):
        metadata = {name: value for name, value in offer.location.metadata.items() if name != "store"}
        if store := recorded[url].store:
            metadata["store"] = store
        reordered.append(replace(offer, location=Location(recorded[url].url, metadata)))
    return reordered


def _check_status(image: Image, *allowed: Status) -> None:
    if image.status not in allowed:
        raise Conflict(f"The locations of an image that is {image.status} cannot be changed in this way.")


def _with_digests(image: Image, digests: Mapping[str, str], hash_algorithm: str) -> Image:
    new: dict[str, Any] = {name: value for name, value in digests.items() if getattr(image, name) != value}
    if not new:
        return image
    if image.status is not Status.QUEUED or any(getattr(image, name) for name in new):
        raise Conflict(f"validation_data differs from what the image records in {', '.join(sorted(new))}.")
    if digests["os_hash_algo"] != hash_algorithm:
        raise Conflict(f"os_hash_algo must be {hash_algorithm}.")
    for name, algorithm in (("checksum", "md5"), ("os_hash_value", hash_algorithm)):
        if name in digests and not is_digest(algorithm, digests[name]):
            raise Conflict(f"{name} is not a {algorithm} digest in hex.")
    return replace(image, **new)


def _is_text_tree(node: object) -> bool:
    if isinstance(node, Mapping):
        return all(isinstance(key, str) and _is_text_tree(value) for key, value in node.items())
    return all(map(_is_text_tree, node)) if isinstance(node, list) else isinstance(node, str)
