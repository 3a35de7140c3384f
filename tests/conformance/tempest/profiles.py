"""The configurations under which the tests run, and which test belongs to which. Standard library only."""

import dataclasses
from pathlib import Path
from typing import NamedTuple


@dataclasses.dataclass(frozen=True)
class Profile:
    """A way to configure the service. Its name is also its region in the catalog."""

    name: str
    tests: str  # a regular expression; a test belongs to the first profile that matches it
    second_node: bool = False  # shares the database and the stores, not the staging area or the cache
    limits: bool = False
    show_locations: bool = False
    secure_hash: bool = True
    format_match: bool = True
    conversion: bool = False  # needs qemu-img


PROFILES = (
    Profile("rbac-images", r"^glance_tempest_plugin\..*\.Images?Project"),
    Profile("rbac-metadefs", r"^glance_tempest_plugin\."),
    Profile("conversion", r"\.ImagesFormatTest\.", conversion=True),
    Profile(
        "lenient",
        r"\.ListUserImagesTest\.|\.ImageLocations(Admin)?Test\.|_secure_hash_false$",
        show_locations=True,
        secure_hash=False,
        format_match=False,
    ),
    Profile("api", r"^tempest\.", second_node=True, limits=True),
)


class Result(NamedTuple):
    profile: str
    test: str
    status: str  # passed, failed or skipped
    reason: str = ""


def entries(name: str) -> list[str]:
    lines = (line.partition("#")[0].strip() for line in Path(__file__).with_name(name).read_text().splitlines())
    return [line for line in lines if line]
