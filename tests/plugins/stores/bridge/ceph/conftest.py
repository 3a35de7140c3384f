import contextlib
import os

import pytest

from tests.support.ceph import Ceph, bindings


@pytest.fixture(scope="session")
def ceph(tmp_path_factory):
    """The cluster. Meanwhile this process, and the servers that it starts, can import rados and rbd."""
    folder = bindings(tmp_path_factory.mktemp("bindings"))
    with pytest.MonkeyPatch.context() as patch, contextlib.closing(Ceph(tmp_path_factory.mktemp("ceph"))) as cluster:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield cluster


@pytest.fixture(scope="session")
def pool(ceph):
    return ceph.new_pool()
