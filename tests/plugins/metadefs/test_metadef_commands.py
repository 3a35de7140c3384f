import json

import pytest

from glance_plugins.metadefs import commands
from tests.plugins.metadefs.samples import DISKS, NAMESPACES, WORD, create, disks, names


def saved(path, document, encoding="utf-8"):
    path.write_text(document if isinstance(document, str) else json.dumps(document), encoding)
    return path


def exported(folder):
    return {path.name: json.loads(path.read_text())["namespace"] for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("flags", "display_name", "titles"),
    [
        pytest.param([], "Old", {"both": "Word", "old": "Word"}, id="skips"),
        pytest.param(["--merge"], "Old", {"both": "Word", "old": "Word", "new": "Word"}, id="merges"),
        pytest.param(["--merge", "--prefer_new"], "New", {"both": "New", "old": "Word", "new": "Word"}, id="prefers"),
        pytest.param(["--merge", "--overwrite"], "New", {"both": "New", "new": "Word"}, id="overwrites"),
    ],
)
def test_loading_a_namespace_that_exists(site, tmp_path, flags, display_name, titles):
    create(site.admin, disks(display_name="Old", protected=True, properties={"both": WORD, "old": WORD}))
    newer = disks(display_name="New", properties={"both": WORD | {"title": "New"}, "new": WORD})

    assert site.manage("load_metadefs", "--path", saved(tmp_path / "disks.json", newer), *flags) == 0

    shown = site.admin.get(DISKS).json
    assert shown["display_name"] == display_name
    assert {name: definition["title"] for name, definition in shown["properties"].items()} == titles


@pytest.mark.parametrize("flags", [["--prefer_new"], ["--overwrite"], ["--merge", "--prefer_new", "--overwrite"]])
def test_flags_that_do_not_go_together_are_refused(site, tmp_path, flags):
    assert site.manage("load_metadefs", saved(tmp_path / "disks.json", disks()), *flags) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param('{\n"namespace": }', "line 2", id="not JSON"),
        pytest.param("[]", "must be of type object", id="a list"),
        pytest.param("{}", "lacks 'namespace'", id="no name"),
        pytest.param('{"namespace": "a", "namespace": "b"}', "stands twice", id="repeated key"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("9" * 5000, "too many digits", id="long number"),
        pytest.param(disks(propertys={}), "cannot have the key 'propertys'", id="misspelt key"),
        pytest.param(disks(tags=["fast"]), "'tags/0' must be of type object", id="bare tag"),
        pytest.param(disks(display_name="\ud800"), "U+D800", id="surrogate"),
        pytest.param(disks(properties={"p": WORD | {"maximum": float("inf")}}), "not a finite", id="infinity"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_loaded(site, tmp_path, capsys, content, cause):
    saved(tmp_path / "a.json", {"namespace": "Good"})
    bad = saved(tmp_path / "b.json", content)

    assert site.manage("load_metadefs", tmp_path) == 1

    message = capsys.readouterr().err
    assert str(bad) in message
    assert cause in message
    assert names(site.admin, NAMESPACES, "namespaces") == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_load_as_editors_and_glance_save_them(site, tmp_path, encoding):
    document = disks(visibility=None, objects=[{"name": "o", "description": None, "properties": None}])
    saved(tmp_path / "disks.json", json.dumps(document, ensure_ascii=False), encoding)
    saved(tmp_path / "._disks.json", "\0")

    assert site.manage("load_metadefs", tmp_path) == 0
    assert site.admin.get(DISKS).json["description"] == document["description"]


def test_a_missing_or_empty_folder_is_an_error(site, tmp_path):
    assert site.manage("load_metadefs", tmp_path) == site.manage("load_metadefs", tmp_path / "none") == 1


def test_the_bundled_definitions_stand_in_for_the_standard_folder_only(site, tmp_path, monkeypatch):
    monkeypatch.setenv("OS_DEFAULT__METADATA_SOURCE_PATH", str(tmp_path / "none"))
    assert site.manage("load_metadefs") == 1
    monkeypatch.setattr(commands, "STANDARD_FOLDER", str(tmp_path / "none"))

    assert site.manage("load_metadefs") == 0
    assert "os_distro" in site.admin.get(f"{NAMESPACES}/GlanceCore::Image::Guest").json["properties"]


def test_unloading_removes_protected_namespaces_and_resource_types(site):
    create(site.admin, disks(protected=True))

    assert site.manage("unload_metadefs") == 0
    assert names(site.admin, NAMESPACES, "namespaces") == []
    assert names(site.admin, "/v2/metadefs/resource_types", "resource_types") == []


def test_each_namespace_is_exported_to_a_file_of_its_own_in_the_folder(site, tmp_path):
    for name in ("../../up", "/up", "..", "語" * 80):
        create(site.admin, {"namespace": name})
    saved(tmp_path / "up.json", {"namespace": "someone else's"})

    for _ in range(2):
        assert site.manage("export_metadefs", tmp_path) == 0
        assert exported(tmp_path) == {
            "up.json": "someone else's",
            "up-2.json": "../../up",
            "up-3.json": "/up",
            "namespace.json": "..",
            "namespace-2.json": "語" * 80,
        }


def test_exporting_to_a_file_is_refused(site, tmp_path, capsys):
    assert site.manage("export_metadefs", saved(tmp_path / "file", "")) == 1
    assert "is not a folder" in capsys.readouterr().err
