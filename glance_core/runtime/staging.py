"""The staging area: a folder of this node, for data that waits for its import."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from glance_core.errors import DataNotFound, StoreUnavailable
from glance_core.log import get_logger
from glance_core.model.caller import Caller
from glance_core.model.locations import FILE_SCHEMES
from glance_core.ports import Access, Fence, WritableStore
from glance_core.runtime.context import PluginContext, in_section, load_only
from glance_core.runtime.staging_budget import CLAIM_SUFFIX, OPTS, Claim, StagingBudget
from glance_core.runtime.store_config import STAGING_SECTION

LOG = get_logger(__name__)

GROUP = "glance_core.staging_stores"  # its plugin is a function that makes a store on a folder
_NAME = re.compile(
    r"(?P<staged>[0-9a-fA-F-]{32,36})"
    r"|\.(?P<image>[^.]+)\.(?P<attempt>[0-9a-f]{32}|deleted|deleting)((\.\w+)?\.partial|(?<=deleting))"
)


@dataclass(frozen=True)
class StagedFile:
    """An image's staged data or, with `attempt_id`, a file that an attempt is writing or working on."""

    path: Path
    image_id: str
    attempt_id: str | None


class Staging:
    """The folder's files. `node` is the URL at which other nodes reach this one, if the config gives it."""

    def __init__(self, context: PluginContext, folder: Path) -> None:
        self.folder = folder
        self.node = context.settings.worker_self_reference_url or context.settings.public_endpoint
        self.budget = StagingBudget(folder, context.options(OPTS).staging_max_size)
        self._open_store: Callable[[Path], WritableStore] = load_only(in_section(context, STAGING_SECTION), GROUP)

    @cached_property
    def store(self) -> WritableStore:
        """A store that writes `path(image_id)`. It is made on first use: a site that never stages needs no folder."""
        return self._open_store(self.folder)

    def make_folder(self) -> None:
        if not self.folder.is_dir():  # also if it has gone since, as one under /tmp may
            vars(self).pop("store", None)
        _ = self.store

    def path(self, image_id: str) -> Path:
        return self.folder / image_id

    def scratch_path(self, image_id: str, attempt_id: str) -> Path:
        return self.folder / f".{image_id}.{attempt_id}.{uuid.uuid4().hex}.partial"

    def glances_scratch_paths(self, image_id: str) -> list[Path]:
        """List what Glance's import plugins have made of the image's staged file, such as ID.raw."""
        with suppress(OSError):
            return [self.folder / name for name in os.listdir(self.folder) if name.startswith(f"{image_id}.")]
        return []

    def claim(self, image_id: str, attempt_id: str) -> Claim:
        """Begin to count what an attempt writes against the budget. The caller closes the claim."""
        self.make_folder()
        return Claim(self.budget, image_id, self.folder / f".{image_id}.{attempt_id}{CLAIM_SUFFIX}")

    def is_among(self, image_id: str, urls: Iterable[str]) -> bool:
        """Return whether one of these URLs leads to the image's file here, as when a store has the same folder."""
        for scheme, _, path in (url.partition("://") for url in urls):
            with suppress(OSError, ValueError):
                if scheme in FILE_SCHEMES and self.path(image_id).samefile(path):
                    return True
        return False

    def files(self) -> list[StagedFile]:
        """List the files that have the names which this service gives."""
        try:
            names = os.listdir(self.folder)
        except OSError:
            return []
        matches = filter(None, map(_NAME.fullmatch, names))
        return [StagedFile(self.folder / each[0], each["staged"] or each["image"], each["attempt"]) for each in matches]

    def holds(self, image_id: str, size: int | None) -> bool:
        """Return whether the image's staged file is here, and of this size."""
        with suppress(OSError):
            return self.path(image_id).stat().st_size == size
        return False

    def discard_staged(self, image_id: str, fence: Fence | None = None) -> None:
        """Delete the image's staged file. That takes a fence if the image may be staged again."""
        path = self.path(image_id)
        if fence is None:
            self.discard(path)
            return
        if not os.path.lexists(path):
            return
        try:
            fence.confirm()
            with suppress(DataNotFound):
                self.store.delete(f"file://{path}", Access(caller=Caller(), fence=fence))
        except StoreUnavailable as error:
            LOG.error("Staged data is left at %s: %s", path, error)

    def discard_attempt(self, image_id: str, attempt_id: str) -> None:
        for file in self.files():
            if (file.image_id, file.attempt_id) == (image_id, attempt_id):
                self.discard(file.path)

    def discard(self, path: Path) -> None:
        try:
            if path.name.endswith(".deleting"):  # the folder through which a fenced delete goes
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
        except OSError as error:
            LOG.error("Staged data is left at %s: %s", path, error.strerror)
