import pytest

from glance_core import PluginContext
from glance_core.ports import Inspect
from glance_plugins.inspectors.oslo import OsloInspector
from tests.support.disks import MIB


@pytest.fixture(scope="session")
def begin(tmp_path_factory):
    """Start an inspection, with any options of `[image_format]`."""
    inspectors = {}

    def begin(disk_format, container_format="bare", safety_only=False, from_service=False, **options):
        text = "[image_format]\n" + "".join(f"{name} = {value}\n" for name, value in options.items())
        if text not in inspectors:
            path = tmp_path_factory.mktemp("inspector") / "glance.conf"
            path.write_text(text)
            inspectors[text] = OsloInspector(PluginContext.from_config(path))
        request = Inspect(
            disk_format=disk_format,
            container_format=container_format,
            safety_only=safety_only,
            from_service=from_service,
        )
        return inspectors[text].begin(request)

    return begin


@pytest.fixture(scope="session")
def inspect(begin):
    """Return the virtual size of data that is fed in pieces of 1 MiB, or cut at the given offsets."""

    def inspect(data, disk_format, cuts=None, **options):
        inspection = begin(disk_format, **options)
        edges = [0, *sorted(range(MIB, len(data), MIB) if cuts is None else cuts)]
        for start, end in zip(edges, [*edges[1:], None], strict=True):
            inspection.feed(memoryview(data)[start:end])
        return inspection.finish().virtual_size

    return inspect
