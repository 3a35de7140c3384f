"""The routes of families."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any
from urllib.parse import quote

from keystoneauth1.exceptions import RetriableConnectionFailure
from osc_lib.exceptions import CommandError

from glance_plugins.osc.projects import add_project_options, project_id
from glance_plugins.osc.service import ImageService, Refused
from glance_plugins.osc.terminal import printable

Family = dict[str, Any]

OUTAGE_SECONDS = 60  # that a wait sits out, as when a node restarts
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 3.0


def add_family_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="<name>", help="The family's name, which is that of its images")
    add_project_options(parser)


class Families:
    """The families of the project that a command's arguments name."""

    def __init__(self, clients: Any, arguments: Namespace) -> None:
        self._owner = project_id(clients, arguments) if "project" in arguments else None
        self._service = ImageService(clients)

    def every(self) -> list[Family]:
        with self._telling_absence():
            return list(self._service.items("/families", "families", {"owner": self._owner}))

    def presets(self) -> list[dict[str, Any]]:
        with self._telling_absence():
            return list(self._service.items("/info/family-presets", "presets", {}))

    def history(self, name: str, limit: int | None) -> list[dict[str, Any]]:
        with self._telling_absence():
            return list(islice(self._service.items(f"{_path(name)}/history", "history", {"owner": self._owner}), limit))

    def get(self, name: str) -> Family:
        return self._call("GET", _path(name))

    def put(self, name: str, fields: Mapping[str, object], *, dry_run: bool) -> Family:
        return self._call("PUT", _path(name), fields, dry_run=dry_run)

    def delete(self, name: str) -> None:
        self._call("DELETE", _path(name))

    def check(self, name: str) -> Family:
        return self._call("POST", f"{_path(name)}/actions/check")

    def prune(self, name: str, *, dry_run: bool) -> dict[str, Any]:
        return self._call("POST", f"{_path(name)}/actions/prune", dry_run=dry_run)

    def unhidden(self, family: Family) -> set[str]:
        """Return the ids of the images that the family's name finds now."""
        query = {"name": f"eq:{family['name']}", "owner": family["owner"], "visibility": "all"}
        return {image["id"] for image in self._service.items("/images", "images", query)}

    def after_check(self, family: Family) -> Family:
        """Return the family once its check has ended. Raise if that failed."""
        pause, answered = _FIRST_PAUSE, time.monotonic()
        while family["checking"]:
            time.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE)
            try:
                # With the owner, or another project's namesake would answer if this one were deleted.
                family = self._service.call("GET", _path(family["name"]), {"owner": family["owner"]})
                answered = time.monotonic()
            except (Refused, RetriableConnectionFailure) as error:
                may_pass = not isinstance(error, Refused) or error.status in (429, 502, 503, 504)
                if not may_pass or time.monotonic() - answered > OUTAGE_SECONDS:
                    raise
        if family["last_error"]:
            raise CommandError(printable(f"The check of {family['name']} failed: {family['last_error']}"))
        return family

    def _call(self, method: str, path: str, body: object = None, *, dry_run: bool = False) -> dict[str, Any]:
        with self._telling_absence():
            return self._service.call(
                method, path, {"owner": self._owner, "dry_run": "true" if dry_run else None}, body
            )

    @contextmanager
    def _telling_absence(self) -> Iterator[None]:
        """Tell a server that has no families from a family that is not there."""
        try:
            yield
        except Refused as error:
            if error.status == 404 and self._has_no_families():
                raise CommandError("This image service has no image families; they need glance-core.") from None
            raise

    def _has_no_families(self) -> bool:
        try:
            self._service.call("GET", "/families", {"limit": 1})
        except Refused as error:
            return error.status == 404
        return False


def _path(name: str) -> str:
    if name in ("", ".", "..") or "/" in name:  # the URL would lead elsewhere, even with an escaped slash
        raise CommandError(f"A family's name cannot be empty, . or .., or hold a slash; this one is {name!r}.")
    return "/families/" + quote(name, safe="", errors="surrogateescape")
