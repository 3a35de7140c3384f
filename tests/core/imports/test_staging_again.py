"""Staged data that is lost, damaged or on another node can be replaced."""

import pytest

from glance_core.errors import Conflict
from tests.support.catalog import DATA, downloaded, queued

OTHER = DATA[::-1]


def imported(glance, image_id):
    admin = glance.as_admin()
    return admin.tasks.wait(admin.imports.start(image_id, "glance-direct").id)


@pytest.fixture
def make_node(make_glance, tmp_path):
    database, store = f"sqlite:///{tmp_path}/glance.sqlite", {"filesystem_store_datadir": tmp_path / "store1"}
    return lambda url: make_glance({"DEFAULT": {"worker_self_reference_url": url}, "store1": store}, database=database)


@pytest.mark.parametrize(
    "lose", [lambda path: path.unlink(), lambda path: path.write_bytes(b"cut")], ids=["gone", "cut"]
)
def test_lost_data_can_be_staged_again(glance, tmp_path, lose):
    stage, image_id = glance.as_admin().imports.stage, queued(glance)
    stage(image_id, DATA)
    with pytest.raises(Conflict):
        stage(image_id, OTHER)

    lose(tmp_path / "staging" / image_id)
    stage(image_id, OTHER)

    assert (imported(glance, image_id).status, downloaded(glance, image_id)) == ("success", OTHER)


def test_another_node_takes_the_place_of_one_that_is_gone(make_node):
    gone, new = make_node("http://gone.test"), make_node("http://new.test")
    gone.as_admin().imports.stage(image_id := queued(gone), DATA)

    new.as_admin().imports.stage(image_id, OTHER)

    assert gone.as_admin().imports.node_of(image_id) == "http://new.test"
    assert (imported(new, image_id).status, downloaded(new, image_id)) == ("success", OTHER)


def test_a_stage_that_still_runs_is_not_replaced(make_node):
    first, second = make_node("http://a.test"), make_node("http://b.test")

    def data():
        yield DATA
        with pytest.raises(Conflict):
            second.as_admin().imports.stage(image_id, OTHER)

    image_id = queued(first)
    assert first.as_admin().imports.stage(image_id, data()).size == len(DATA)


def test_a_file_that_was_replaced_on_another_node_is_not_imported(make_node):
    first, second = make_node(None), make_node(None)
    first.as_admin().imports.stage(image_id := queued(first), DATA)
    second.as_admin().imports.stage(image_id, OTHER)

    assert "stage it again" in imported(first, image_id).message
