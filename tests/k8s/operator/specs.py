"""Glances to test with, made from the shipped example."""

from copy import deepcopy

import yaml

from tests.support.programs import ROOT

DEPLOY = ROOT / "deploy"
CRD = yaml.safe_load((DEPLOY / "crd.yaml").read_text())
CLAIM, EXAMPLE = yaml.safe_load_all((DEPLOY / "example.yaml").read_text())
OLD, NEW = "2026.2", "2027.1"
AWKWARD = "\"p@ss $word ${x} $$ \\$ %40 %(y)s $(POD_IP) 'é' #;=:/?\n[DEFAULT]\ndebug = true\n"


def merged(base, changes):
    """Merge as a JSON merge patch does: None removes a key."""
    if not isinstance(changes, dict):
        return changes
    base = base if isinstance(base, dict) else {}
    result = {**base, **{key: merged(base.get(key), value) for key, value in changes.items()}}
    return {key: value for key, value in result.items() if value is not None}


def at(release, tag=None, *, digest=None):
    """Return the edit that sets a release and its image. `digest` is one hex digit, repeated."""
    repository = "registry.example.org/glance" + ("-core" if (tag or release) >= NEW or digest else "")
    pin = {"tag": None, "digest": f"sha256:{digest * 64}"} if digest else {"tag": tag or release, "digest": None}
    return {"openStackRelease": release, "image": {"repository": repository, **pin}}


def image_of(edit):
    image = edit["image"]
    return image["repository"] + (f"@{image['digest']}" if image.get("digest") else f":{image['tag']}")


def a_glance(**changes):
    """Return a Glance as the API server hands it out."""
    metadata = {"uid": "uid-of-glance", "generation": 1}
    return with_defaults(merged(EXAMPLE, {"metadata": metadata, "spec": changes}))


def with_defaults(value, schema=CRD["spec"]["versions"][0]["schema"]["openAPIV3Schema"]):
    if not isinstance(value, dict):
        return value
    fields = schema.get("properties", {})
    value = {name: deepcopy(field["default"]) for name, field in fields.items() if "default" in field} | value
    return {name: with_defaults(each, fields.get(name, {})) for name, each in value.items()}
