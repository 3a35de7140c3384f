"""Writing a deployment's config."""

import tempfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from glance_core import Glance, PluginContext
from glance_core.runtime.assembly import upgrade_runner
from glance_plugins.cli import manage

STORES = ("store1", "store2", "store3")


def write_config(workdir, config=None, *, stores=STORES, database=None, flavor="trusted-auth"):
    """Write etc/glance-api.conf under `workdir`, and return etc.

    `config` is laid over the defaults section by section; None removes an option. No `stores` means the
    single-store style.
    """
    workdir = Path(workdir)
    sections = {
        "DEFAULT": {"bind_host": "127.0.0.1", "workers": 1, "node_staging_uri": f"file://{workdir}/staging"},
        "database": {"connection": database or f"sqlite:///{workdir}/glance.sqlite"},
        "paste_deploy": {"flavor": flavor},
        "glance_store": {"default_backend": stores[0]} if stores else {"filesystem_store_datadir": workdir / "images"},
    }
    if stores:
        sections["DEFAULT"]["enabled_backends"] = ",".join(f"{name}:file" for name in stores)
        sections |= {name: {"filesystem_store_datadir": workdir / name} for name in stores}
        sections["os_glance_staging_store"] = {"filesystem_store_datadir": workdir / "staging"}
    for section, options in (config or {}).items():
        sections[section] = sections.get(section, {}) | options
    lines = []
    for section, options in sections.items():
        lines += [f"[{section}]", *(f"{name} = {value}" for name, value in options.items() if value is not None)]
    etc = workdir / "etc"
    etc.mkdir(parents=True, exist_ok=True)
    (etc / "glance-api.conf").write_text("\n".join(lines) + "\n")
    return etc


def sync(etc):
    assert manage.main(["--config-dir", str(etc), "db", "sync"]) == 0


def open_glance(workdir, config=None, *, files=None, **options):
    """A service on a new config. `files` maps more names in etc to their text."""
    etc = write_config(workdir, config, **options)
    for name, text in (files or {}).items():
        (etc / name).write_text(text)
    database = Path(workdir, "glance.sqlite")
    if options.get("database") or "database" in (config or {}) or database.exists():
        sync(etc)
    else:
        database.write_bytes(_empty_database())
    return Glance.from_config(etc)


@cache
def _empty_database():
    """Return a synced SQLite file. To copy it takes a fraction of the time."""
    with tempfile.TemporaryDirectory() as folder:
        with closing(PluginContext.local(folder)) as context:
            upgrade_runner(context).sync()
        return Path(folder, "glance.sqlite").read_bytes()


@contextmanager
def moved_away(folder):
    """Take a store's folder away for a while, as a failed mount does."""
    away = folder.rename(folder.with_name(f"{folder.name}.away"))
    try:
        yield
    finally:
        away.rename(folder)


def mode_of(path):
    return path.stat().st_mode & 0o777


def data_files(workdir):
    """Every file in the stores and the staging area, partial ones included."""
    folders = (Path(workdir, name) for name in (*STORES, "images", "staging"))
    return {path for folder in folders for path in folder.rglob("*") if path.is_file()}
