"""The cache is closed to other users of the machine."""

import uuid

from tests.support.config import mode_of


def test_a_new_cache_is_its_owners_alone(usual_umask, make_node):
    node = make_node(image_cache_driver="sqlite")
    image = node.cached(b"data")

    assert node.files() == {image, "cache.db"}
    assert {mode_of(each) for each in (node.folder, *node.folder.rglob("*"))} == {0o700, 0o600}


def test_an_older_cache_is_closed_and_other_files_are_left(usual_umask, make_node, tmp_path):
    (tmp_path / "cache" / "invalid").mkdir(parents=True)
    for name in (image := str(uuid.uuid4()), "cache.db", "notes"):
        (tmp_path / "cache" / name).touch()

    folder = make_node(image_cache_driver="sqlite").folder

    modes = {name: mode_of(folder / name) for name in (image, "cache.db", "invalid", "notes", ".")}
    assert modes == {image: 0o640, "cache.db": 0o640, "invalid": 0o750, "notes": 0o644, ".": 0o755}
