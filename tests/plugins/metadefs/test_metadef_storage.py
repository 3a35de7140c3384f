import json
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import text

from tests.plugins.metadefs.samples import DISKS, NAMESPACES, QUEUES, WORD, create, disks, names


def sql(site, statement):
    def run(connection):
        result = connection.execute(text(statement))
        return result.all() if result.returns_rows else None

    return site.storage.database.write(run)


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return sorted(pool.map(lambda call: call[0].call(*call[1:]).status, calls))


def write(folder, *documents):
    for number, document in enumerate(documents):
        (folder / f"{number}.json").write_text(json.dumps(document))
    return folder


def test_rows_are_encoded_as_glance_encodes_them(any_site):
    create(any_site.admin, disks(objects=[{"name": "o", "required": ["a", "b"]}]))

    assert sql(any_site, "SELECT required, json_schema FROM metadef_objects") == [("a,b", "{}")]
    assert sql(any_site, "SELECT json_schema FROM metadef_properties") == [(json.dumps(QUEUES | {"default": "4"}),)]


def test_odd_rows_that_glance_writes_can_be_read(any_site):
    create(any_site.admin, disks())
    sql(any_site, "UPDATE metadef_objects SET json_schema = 'null'")
    sql(any_site, f"UPDATE metadef_properties SET json_schema = '{json.dumps({'maximum': 10**30})}'")
    sql(any_site, "UPDATE metadef_namespaces SET visibility = NULL, protected = NULL, updated_at = NULL")

    shown = any_site.admin.get(DISKS).json

    assert (shown["visibility"], shown["protected"]) == ("private", False)
    assert (shown["objects"][0]["properties"], shown["properties"]["queues"]) == ({}, {"maximum": 10**30})


def test_entries_can_be_renamed_but_not_onto_each_other(any_site):
    admin = any_site.admin
    create(admin, disks())
    for part, old, fields in (("objects", "Limits", {}), ("properties", "queues", WORD), ("tags", "fast", {})):
        path = f"{DISKS}/{part}"
        admin.call("POST", *((f"{path}/taken",) if part == "tags" else (path, {"name": "taken", **fields})))

        assert admin.call("PUT", f"{path}/{old}", {"name": "taken", **fields}).status == 409
        assert admin.call("PUT", f"{path}/{old}", {"name": old.upper(), **fields}).status == 200
        assert admin.get(f"{path}/{old.upper()}").json["name"] == old.upper()


def test_names_that_differ_in_case_are_both_kept_or_refused(any_site):
    answer = any_site.admin.call("POST", NAMESPACES, disks(tags=[{"name": "ssd"}, {"name": "SSD"}]))

    if any_site.ignores_case:
        assert (answer.status, any_site.admin.get(DISKS).status) == (409, 404)
    else:
        assert names(any_site.admin, f"{DISKS}/tags", "tags") == ["SSD", "ssd"]


def test_names_that_cannot_be_stored_are_not_found(any_site):
    admin = any_site.admin
    create(admin, disks())
    for name in ("%00", "%F0%9F%98%80"):
        assert admin.get(f"{NAMESPACES}/{name}").status == admin.get(f"{DISKS}/tags?marker={name}").status == 404
        assert names(admin, f"{NAMESPACES}?resource_types={name}", "namespaces") == []
        assert admin.call("POST", f"{DISKS}/tags/{name}").status == 400


def test_every_order_pages_through_every_namespace(any_site, tmp_path):
    admin = any_site.admin
    any_site.manage("load_metadefs", write(tmp_path, {"namespace": "b"}, {"namespace": "d"}))  # with NULLs
    for name in "ac":
        create(admin, disks(namespace=name, protected=True))

    for key in ("namespace", "display_name", "protected", "updated_at", "created_at"):
        for direction in ("asc", "desc"):
            whole = f"{NAMESPACES}?sort_key={key}&sort_dir={direction}"
            seen, path = [], f"{whole}&limit=1"
            while path:
                page = admin.get(path).json
                seen, path = seen + [each["namespace"] for each in page["namespaces"]], page.get("next")
            assert seen == names(admin, whole, "namespaces")
            assert sorted(seen) == list("abcd")
    assert names(admin, f"{NAMESPACES}?resource_types=x,OS::Nova::Flavor", "namespaces") == ["c", "a"]


def test_of_concurrent_creates_of_one_name_one_wins(any_site):
    admin = any_site.admin

    assert at_once([(admin, "POST", NAMESPACES, disks())] * 6) == [201, *[409] * 5]
    assert at_once([(admin, "POST", f"{DISKS}/tags/new")] * 6) == [201, *[409] * 5]


def test_concurrent_namespaces_share_a_new_resource_type(any_site):
    admin = any_site.admin

    assert at_once([(admin, "POST", NAMESPACES, disks(namespace=name)) for name in "abcdef"]) == [201] * 6
    assert names(admin, "/v2/metadefs/resource_types", "resource_types") == ["OS::Nova::Flavor"]


def test_concurrent_replacements_of_tags_do_not_mix(any_site):
    admin = any_site.admin
    create(admin, disks())

    assert at_once([(admin, "POST", f"{DISKS}/tags", {"tags": [{"name": name}]}) for name in "abcdef"]) == [201] * 6
    assert len(names(admin, f"{DISKS}/tags", "tags")) == 1


def test_files_come_back_as_they_were_loaded(any_site, tmp_path):
    document = disks(owner="p1", description="long " * 200, properties={"p": QUEUES | {"title": "😀\ud800"}})

    assert any_site.manage("load_metadefs", write(tmp_path, document)) == 0
    assert any_site.manage("load_metadefs", tmp_path, "--merge", "--prefer_new") == 0
    assert any_site.manage("export_metadefs", "--path", tmp_path / "out") == 0

    assert json.loads((tmp_path / "out/Disktuning.json").read_text()) == document
    assert any_site.admin.get(DISKS).json["properties"]["p"]["default"] == "4"


def test_a_file_that_the_database_refuses_undoes_the_whole_load(any_site, tmp_path, capsys):
    create(any_site.admin, disks())
    before = any_site.admin.get(DISKS).json
    twins = [{"name": "fast"}, {"name": "FAST" if any_site.ignores_case else "fast"}]
    write(tmp_path, {"namespace": "First"}, disks(tags=twins))

    for flag in ("--prefer_new", "--overwrite"):
        assert any_site.manage("load_metadefs", tmp_path, "--merge", flag) == 1
        assert "1.json" in capsys.readouterr().err
        assert names(any_site.admin, NAMESPACES, "namespaces") == ["Disks"]
        assert any_site.admin.get(DISKS).json == before
