"""A namespace with one entry of each kind."""

NAMESPACES = "/v2/metadefs/namespaces"
DISKS = f"{NAMESPACES}/Disks"

WORD = {"title": "Word", "type": "string"}
QUEUES = {"title": "Queues", "type": "integer", "default": 4, "minimum": 1}


def disks(**changes):
    return {
        "namespace": "Disks",
        "display_name": "Disk tuning",
        "description": "Für schnelle Platten",
        "visibility": "public",
        "protected": False,
        "resource_type_associations": [{"name": "OS::Nova::Flavor", "prefix": "hw:"}],
        "objects": [{"name": "Limits", "required": ["iops"], "properties": {"iops": QUEUES}}],
        "properties": {"queues": QUEUES},
        "tags": [{"name": "fast"}],
        **changes,
    }


def create(client, document):
    answer = client.call("POST", NAMESPACES, document)
    assert answer.status == 201, answer.text
    return answer.json


def names(client, path, key):
    answer = client.get(path)
    assert answer.status == 200, answer.text
    return [each.get("name") or each["namespace"] for each in answer.json[key]]
