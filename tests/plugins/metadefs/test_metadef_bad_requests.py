import pytest

from tests.plugins.metadefs.samples import DISKS, NAMESPACES, WORD, create, disks, names

ODD_VALUES = [None, True, -1, 1.5, 10**30, "", "x" * 81, "\0", "\ud800", "😀", [], [None], {}, {"": {}}]


def mutations(node):
    """The document with each of its parts in turn replaced by each odd value."""
    yield from ODD_VALUES
    if isinstance(node, dict):
        for key, child in node.items():
            yield from ({**node, key: changed} for changed in mutations(child))
    elif isinstance(node, list):
        yield from ([changed] for changed in mutations(node[0]))


def test_no_value_anywhere_causes_a_server_error(admin):
    choice = WORD | {"enum": ["a"], "items": {"type": "string"}, "maxLength": 3}
    for document in mutations(disks(properties={"choice": choice})):
        if isinstance(document, dict | list):
            answer = admin.call("POST", NAMESPACES, document)
            assert answer.status in (201, 400), (document, answer.text)
            if answer.status == 201:
                assert admin.get(answer.json["self"]).status == 200
                admin.call("PUT", answer.json["self"], {"namespace": "Disks"})
                assert admin.call("DELETE", DISKS).status == 204


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"namespace": ""}, "'namespace' is empty"),
        ({"tags": [{"name": "x" * 81}]}, "'tags/0/name' has 81 characters"),
        ({"properties": {"x" * 81: WORD}}, "has 81 characters"),
        ({"objects": [{}]}, "'objects/0' lacks 'name'"),
        ({"objects": [{"name": "o", "required": ["a,b"]}]}, "no comma"),
        ({"objects": [{"name": "o", "description": "é" * 32_768}]}, "takes 65536 bytes"),
        ({"properties": {"p": WORD | {"titel": "x"}}}, "cannot have the key 'titel'"),
        ({"properties": {"p": WORD | {"enum": [1]}}}, "'properties/p/enum/0' must be a string"),
        ({"properties": {"p": WORD | {"default": "é"}}}, "must be ASCII"),
        ({"properties": {"p": WORD | {"maximum": 2**64}}}, "too large a number"),
        ({"properties": {"p": WORD | {"title": "😀"}}}, "U+1F600"),
        ({"description": "a\0"}, "U+0000"),
        ({"visibility": "shared"}, "one of public, private"),
        ({"protected": "yes"}, "must be of type boolean"),
    ],
)
def test_a_refusal_names_its_cause_and_stores_nothing(admin, changes, cause):
    answer = admin.call("POST", NAMESPACES, disks(**changes))

    assert answer.status == 400
    assert cause in answer.text
    assert names(admin, NAMESPACES, "namespaces") == []
    assert names(admin, "/v2/metadefs/resource_types", "resource_types") == []


@pytest.mark.parametrize("part", ["objects", "properties", "tags", "resource_types"])
@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"null", b"{}", b'{"name": 1}'])
def test_a_body_of_the_wrong_shape_is_refused(admin, part, body):
    create(admin, disks())

    assert admin.call("POST", f"{DISKS}/{part}", body).status == 400


@pytest.mark.parametrize("path", [NAMESPACES, f"{DISKS}/tags"])
@pytest.mark.parametrize("query", ["limit=-1", "limit=x", "sort_key=colour", "sort_dir=up"])
def test_a_bad_query_is_refused(admin, path, query):
    create(admin, disks())

    assert admin.get(f"{path}?{query}").status == 400


def test_the_location_header_is_safe_whatever_the_name(admin):
    answer = admin.call("POST", NAMESPACES, {"namespace": "a b\r\nü?"})

    assert admin.get(answer.headers["Location"]).json["namespace"] == "a b\r\nü?"
