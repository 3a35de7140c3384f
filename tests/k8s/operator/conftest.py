import contextlib
import itertools

import pytest

from tests.k8s.operator.sites import Site
from tests.k8s.operator.specs import DEPLOY, NEW, OLD, at, image_of
from tests.k8s.rig import OURS, REFERENCE
from tests.support.keystone import Keystone
from tests.support.programs import tool

_NUMBERS = itertools.count(1)


@pytest.fixture(scope="session")
def home(cluster):
    """The operator's namespace, with the operator installed as the manual says."""
    tool("reference", "glance-manage")
    for edit in (at(NEW, f"{NEW}-p1"), at(NEW, digest="b")):
        cluster.images[image_of(edit)] = cluster.images[OURS]
    cluster.images[image_of(at(OLD, digest="a"))] = cluster.images[REFERENCE]
    cluster.kubectl("apply", "-k", DEPLOY)
    cluster.kubectl("-n", "glance-system", "rollout", "status", "deployment/glance-operator", "--timeout=150s")
    home = cluster.existing_namespace("glance-system")
    home.address("glance-operator")
    return home


@pytest.fixture(scope="session")
def served(cluster, home):
    """The namespace that the operator serves."""
    return cluster.existing_namespace("glance")


@pytest.fixture(scope="session")
def keystone(tmp_path_factory):
    with Keystone(tmp_path_factory.mktemp("keystone")) as server:
        yield server


@pytest.fixture(scope="session")
def open_site(served, mariadb):
    return lambda server=mariadb: contextlib.closing(Site(served, f"site{next(_NUMBERS)}x", server))


@pytest.fixture
def site(cluster, open_site):
    with open_site() as site:
        yield site
