"""Reading `registry/repository:tag@digest`."""

import re
from dataclasses import dataclass
from typing import Self

from glance_core.errors import Invalid

DIGEST = re.compile("sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
MAX_LENGTH = 1024

# As in every OCI client, a first part with no dot or port is not a host.
_REGISTRY = r"localhost|(?=[^/]*[.:])(?:[a-zA-Z0-9][a-zA-Z0-9.-]*|\[[0-9a-fA-F:]+\])(?::[0-9]{1,5})?"
_PART = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_TAG = "[a-zA-Z0-9_][a-zA-Z0-9._-]{0,127}"
_REFERENCE = re.compile(
    rf"(?:(?:oci|oras|docker)://)?({_REGISTRY})/({_PART}(?:/{_PART})*)(?::({_TAG}))?(?:@({DIGEST.pattern}))?"
)
_DOCKER_HUB = ("docker.io", "index.docker.io")


@dataclass(frozen=True)
class Reference:
    """The address of an artifact. `version` is the digest if there is one, or else the tag."""

    registry: str
    repository: str
    version: str

    @classmethod
    def parse(cls, text: object) -> Self:
        found = _REFERENCE.fullmatch(text.strip()) if isinstance(text, str) and len(text) <= MAX_LENGTH else None
        if not found:
            # Not the text itself, which may hold a password.
            raise Invalid(
                "oci-download needs a reference such as registry.example.org/disks/debian:13, or with "
                "@sha256:DIGEST for the tag. It starts with the registry, and its repository is in lower case."
            )
        registry, repository = found[1].lower(), found[2]
        if registry in _DOCKER_HUB and "/" not in repository:
            repository = f"library/{repository}"
        return cls(registry, repository, found[4] or found[3] or "latest")

    @property
    def api_host(self) -> str:
        return "registry-1.docker.io" if self.registry in _DOCKER_HUB else self.registry
