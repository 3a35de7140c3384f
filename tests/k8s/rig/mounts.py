"""A Pod's volumes, as folders and devices of the host."""

import os
from pathlib import Path

from tests.k8s.rig.api import reference_to
from tests.k8s.rig.environment import NotYet, content_of, downward
from tests.k8s.rig.provisioner import host_path

PROJECTED = ("secret", "configMap", "downwardAPI", "projected")


def prepare(api, pod, volume, folder):
    """Return where the volume is on the host, and whether it is read-only."""
    group = pod["spec"].get("securityContext", {}).get("fsGroup")
    (kind,) = volume.keys() - {"name"}
    source = volume[kind]
    if kind == "hostPath":
        if source.get("type") == "DirectoryOrCreate":
            Path(source["path"]).mkdir(parents=True, exist_ok=True)
        return Path(source["path"]), False
    if kind == "persistentVolumeClaim":
        path = host_path(api, source["claimName"])
        if path.is_dir() and not source.get("readOnly"):
            _give_to_group(path, group, 0o660)
        return path, source.get("readOnly", False)
    if kind == "emptyDir":
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o777)
        _give_to_group(folder, group, 0o660)
        return folder, False
    if kind not in PROJECTED:
        raise NotYet(f"the rig has no {kind} volumes")
    sources = source["sources"] if kind == "projected" else [{kind: source}]
    _project(folder, [file for each in sources for file in _files(api, pod, each, source["defaultMode"])])
    _give_to_group(folder, group, 0o440)
    return folder, True


def _files(api, pod, projection, mode):
    ((kind, source),) = projection.items()
    if kind == "serviceAccountToken":
        spec = {"boundObjectRef": reference_to(pod), "audiences": [source["audience"]] if "audience" in source else []}
        path = api.path("ServiceAccount", pod["spec"]["serviceAccountName"], "token")
        return [(source["path"], api.request("POST", path, {"spec": spec})["status"]["token"].encode(), mode)]
    if kind == "downwardAPI":
        return [(item["path"], downward(pod, item).encode(), item.get("mode", mode)) for item in source["items"]]
    name, optional = source.get("secretName") or source["name"], source.get("optional")
    content = content_of(api, "Secret" if kind == "secret" else "ConfigMap", name, optional)
    items = source.get("items") or [{"key": key, "path": key} for key in content]
    if not optional and (missing := [item["key"] for item in items if item["key"] not in content]):
        raise NotYet(f"{kind} {name} references non-existent key: {missing[0]}")
    return [(item["path"], content[item["key"]], item.get("mode", mode)) for item in items if item["key"] in content]


def _project(folder, files):
    """Lay the files out as a kubelet does: each is a link through `..data`."""
    (folder / "..1").mkdir(parents=True)
    (folder / "..data").symlink_to("..1")
    for name, content, mode in files:
        path = folder / "..1" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(mode)
    for path in (folder / "..1").iterdir():
        (folder / path.name).symlink_to(f"..data/{path.name}")


def _give_to_group(folder, group, rights):
    if group is None:
        return
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink() and path.exists():
            os.chown(path, -1, group)
            path.chmod(path.stat().st_mode | rights | (0o2110 if path.is_dir() else 0))
