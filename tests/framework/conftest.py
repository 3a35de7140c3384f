import sys
import textwrap

import pytest
import stevedore

from tests.core.conftest import queued, stored  # noqa: F401


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """A function that installs the module `sample_plugin`, with the text of an entry_points.txt."""

    def install(source, entry_points):
        site = tmp_path_factory.mktemp("site")
        (site / "sample_plugin.py").write_text(textwrap.dedent(source))
        (info := site / "sample_plugin-1.2.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: sample-plugin\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(entry_points)
        monkeypatch.syspath_prepend(site)
        # stevedore remembers entry points, in the process and in the user's cache folder.
        monkeypatch.setattr(stevedore.ExtensionManager, "ENTRY_POINT_CACHE", {})
        monkeypatch.setattr(stevedore._cache._c, "_disable_caching", True)

    yield install
    sys.modules.pop("sample_plugin", None)
