from contextlib import closing

import pytest

from glance_core.testing._service import context_in
from tests.support.origin import LOOPBACK_ALLOWED


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    config = LOOPBACK_ALLOWED | {"import_download": {"retries": 0}}
    with closing(context_in(tmp_path_factory.mktemp("sources"), config, {})) as context:
        yield {name: context.load("glance_families.sources", name) for name in ("checksums", "coreos", "simplestreams")}


@pytest.fixture
def latest(sources):
    """A function that checks a source's settings, and returns its newest build."""

    def latest(type, **settings):
        sources[type].check(settings)
        return sources[type].latest(settings, lambda: None)

    return latest
