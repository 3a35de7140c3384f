"""The staging area: a folder of this node, for data that waits for its import."""

import logging
import os
import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from oslo_config import cfg

from glance_core.ports import WritableStore
from glance_core.runtime import stores
from glance_core.runtime.context import PluginContext

LOG = logging.getLogger(__name__)

SECTION = "os_glance_staging_store"
OPTS = [
    cfg.StrOpt(
        "node_staging_uri",
        default="file:///tmp/staging/",
        help=f"The staging folder if enabled_backends is not set. Otherwise [{SECTION}] has it.",
    ),
    cfg.StrOpt(
        "worker_self_reference_url",
        help="The URL at which other nodes reach this one, to pass on requests for data that is staged here.",
    ),
    cfg.StrOpt("public_endpoint", help="The service's URL in version documents, if not that of the request."),
]
STORE_OPTS = [cfg.StrOpt("filesystem_store_datadir", default=f"/var/lib/glance/{SECTION}", help="The staging folder.")]


_NAME = re.compile(r"(?P<staged>[0-9a-fA-F-]{32,36})|\.(?P<image>[^.]+)\.(?P<attempt>[0-9a-f]{32})(\.\w+)?\.partial")


@dataclass(frozen=True)
class Entry:
    """A whole stage, or with `attempt_id`, a file that is being written or worked on."""

    path: Path
    image_id: str
    attempt_id: str | None


class Staging:
    def __init__(self, context: PluginContext, *, stores_are_named: bool) -> None:
        self._context = context
        options = context.options(OPTS)
        self.node: str | None = options.worker_self_reference_url or options.public_endpoint
        if stores_are_named:
            folder = context.options(STORE_OPTS, SECTION).filesystem_store_datadir
        elif (options.node_staging_uri or "").startswith("file:///"):
            folder = options.node_staging_uri.removeprefix("file://")
        else:
            raise context.bad_option("node_staging_uri", "must be file:// and an absolute path")
        self.folder = Path(os.path.abspath(folder))

    @cached_property
    def store(self) -> WritableStore:
        """A file store on the folder. Made on first use, since a site that never stages needs no folder."""
        section = f"{SECTION}.internal"
        fixed = {
            (section, "filesystem_store_datadir"): str(self.folder),
            (section, "filesystem_thin_provisioning"): True,
        }
        store: WritableStore = replace(self._context, section=section, _fixed=fixed).load(stores.GROUP, "file")
        return store

    def make_folder(self) -> None:
        _ = self.store

    def path(self, image_id: str) -> Path:
        return self.folder / image_id

    def scratch_path(self, image_id: str, attempt_id: str) -> Path:
        return self.folder / f".{image_id}.{attempt_id}.{uuid.uuid4().hex}.partial"

    def is_among(self, image_id: str, urls: Iterable[str]) -> bool:
        """Does one of these locations lead to the image's file here? It does if a store has the same folder."""
        for scheme, _, path in (url.partition("://") for url in urls):
            with suppress(OSError, ValueError):
                if scheme in ("file", "filesystem") and self.path(image_id).samefile(path):
                    return True
        return False

    def discard_attempt(self, image_id: str, attempt_id: str) -> None:
        for entry in self.entries():
            if (entry.image_id, entry.attempt_id) == (image_id, attempt_id):
                self.discard(entry.path)

    def entries(self) -> list[Entry]:
        """The files that have the names which this service gives."""
        try:
            names = os.listdir(self.folder)
        except OSError:
            return []
        matches = filter(None, map(_NAME.fullmatch, names))
        return [Entry(self.folder / each[0], each["staged"] or each["image"], each["attempt"]) for each in matches]

    def discard(self, path: Path) -> None:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            LOG.error("Staged data is left at %s: %s", path, error.strerror)
