"""Local mode: the ready-made config of a whole service in one folder."""

import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from glance_core.errors import ConfigError
from glance_core.runtime.config import Config

STORE = "local"
# Where these differ from a server's. The folder's *.conf files and the environment override them.
DEFAULTS: dict[tuple[str, str], object] = {
    ("image_import_opts", "image_import_plugins"): ["image_decompression"],
    ("image_format", "strict"): True,
}


def config_in(folder: str | os.PathLike[str]) -> Config:
    """Make the folder if need be, and return its config."""
    path = Path(folder).expanduser().resolve()
    fixed = prepare(path)
    return replace(Config.read([path]), fixed=fixed, defaults=DEFAULTS)


def prepare(folder: Path) -> dict[tuple[str, str], object]:
    """Make the folder, and return the options that nothing may override.

    Local mode trusts its user as an admin, so no stray variable may point it at a cloud's database.
    """
    if re.search("[\ud800-\udfff]", str(folder)):
        raise ConfigError(f"{str(folder)!r}: the folder's name is not UTF-8")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"{folder}: cannot be used as a folder: {error.strerror}") from None
    return {
        ("database", "connection"): f"sqlite:///{quote(str(folder / 'glance.sqlite'))}",
        ("DEFAULT", "enabled_backends"): {STORE: "file"},
        ("glance_store", "default_backend"): STORE,
        (STORE, "filesystem_store_datadir"): str(folder / "images"),
        (STORE, "filesystem_store_datadirs"): None,
        (STORE, "filesystem_store_confined"): True,
        (STORE, "filesystem_thin_provisioning"): True,
        ("os_glance_staging_store", "filesystem_store_datadir"): str(folder / "staging"),
        ("oslo_policy", "policy_file"): str(folder / "policy.yaml"),
        ("oslo_policy", "policy_dirs"): [],
    }
