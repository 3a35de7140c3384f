"""Locations that users and services bring, and how each change to an image's list of them applies."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from glance_core.errors import Conflict, Forbidden, Invalid
from glance_core.model import lifecycle, values
from glance_core.model.image import Image, Location, Status

HASH_ALGORITHMS = ("md5", "sha1", "sha256", "sha512")


@dataclass(frozen=True)
class Offer:
    """A location as a request gives it, with the digests that it claims and the size that its store reports."""

    location: Location
    digests: Mapping[str, str] = field(default_factory=dict)
    size: int | None = None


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
    return Offer(Location(url, dict(document["metadata"])), digests)


def is_digest(algorithm: str, text: object) -> bool:
    length = 2 * hashlib.new(algorithm, usedforsecurity=False).digest_size
    return isinstance(text, str) and len(text) == length and bool(re.fullmatch("[0-9a-fA-F]+", text))


def add(image: Image, offer: Offer, position: int | None, hash_algorithm: str) -> Image:
    """Insert a location, at the end if there is no position. It makes a queued image active."""
    _check_status(image, Status.ACTIVE, Status.QUEUED)
    image = lifecycle.without_rejected_location(image)
    if any(each.url == offer.location.url for each in image.locations):
        raise Invalid("The image already has that location.")
    locations = list(image.locations)
    locations.insert(len(locations) if position is None else position, offer.location)
    image = replace(_with_digests(image, offer.digests, hash_algorithm), locations=tuple(locations))
    if image.status is Status.QUEUED:
        return lifecycle.move(replace(image, size=offer.size), Status.ACTIVE)
    return image


def replace_all(image: Image, offers: Sequence[Offer], hash_algorithm: str) -> Image:
    """Give an image its first locations, or put those that it has in another order."""
    _check_status(image, Status.ACTIVE, Status.QUEUED)
    image = lifecycle.without_rejected_location(image)
    if image.locations and sorted(each.url for each in image.locations) != sorted(o.location.url for o in offers):
        raise Invalid("replace can only reorder an image's locations; use add and remove to change them.")
    stores = {each.url: each.store for each in image.locations}
    image = replace(image, locations=())
    for offer in offers:
        if store := stores.get(offer.location.url):  # which store holds a copy is not the user's to say
            offer = replace(offer, location=Location(offer.location.url, {**offer.location.metadata, "store": store}))
        image = add(image, offer, None, hash_algorithm)
    return image


def remove(image: Image, url: str) -> Image:
    _check_status(image, Status.ACTIVE)
    kept = tuple(each for each in image.locations if each.url != url)
    if not kept:
        raise Forbidden("This is the image's only copy; delete the image itself.")
    return replace(image, locations=kept)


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
