"""Imports from the real registry."""

import gzip
import json
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import bcrypt
import pytest
from glance_oci_download.reference import Reference
from servers import DIRECT, LOGIN, digest_of, free_port, registry, running

from glance_core.errors import Invalid

DIGEST = digest_of(b"")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("registry.example.org/a/b-c:1.0", ("registry.example.org", "a/b-c", "1.0")),
        (" oci://Registry.Example.org:5000/a ", ("registry.example.org:5000", "a", "latest")),
        (f"[::1]:5000/a:13@{DIGEST}", ("[::1]:5000", "a", DIGEST)),
        ("localhost/a", ("localhost", "a", "latest")),
        ("docker.io/debian", ("registry-1.docker.io", "library/debian", "latest")),
    ],
)
def test_reads_a_reference(text, expected):
    reference = Reference.parse(text)

    assert (reference.api_host, reference.repository, reference.version) == expected


def test_a_tag_moves_and_a_digest_does_not(push, pull):
    first = push.manifest(push.blob(b"first"), tag="latest")
    push.manifest(push.blob(b"second"), tag="latest")

    assert pull(f"{push.host}/disks/debian") == b"second"
    assert pull(f"{push.host}/disks/debian:latest@{first['digest']}") == b"first"


def test_an_index_is_searched_by_architecture(push, pull):
    def entry(architecture):
        return push.manifest(push.blob(architecture.encode())) | {"platform": {"architecture": architecture, "os": "x"}}

    push.index(entry("amd64"), entry("aarch64"), entry("unknown"), tag="several")
    push.index(push.index(entry("amd64"), entry("unknown")), tag="nested")
    several = f"{push.host}/disks/debian:several"

    assert pull(several, architecture="arm64") == b"aarch64"
    assert pull(several, {"hw_architecture": "x86_64"}) == b"amd64"
    assert pull(f"{push.host}/disks/debian:nested") == b"amd64"
    assert pull(several).startswith("2 entries of the index fit; give an architecture or digest of: amd64 (sha256:")
    assert pull(several, architecture="s390x").startswith("0 entries")


def test_one_of_several_files_is_chosen_by_name(push, pull):
    as_oras_does = "application/vnd.oci.image.layer.v1.tar"
    push.manifest(push.blob(b"notes", "README"), push.blob(b"disk", "é.raw", as_oras_does), tag="files")

    assert pull(f"{push.host}/disks/debian:files", file="é.raw") == b"disk"
    assert pull(f"{push.host}/disks/debian:files") == "2 files of the artifact fit; give a file of: README, é.raw."


def test_a_container_image_is_refused(push, pull):
    push.manifest(push.blob(b"a tar", None, "application/vnd.oci.image.layer.v1.tar+gzip"), tag="container")

    assert "A container image" in pull(f"{push.host}/disks/debian:container")


def test_a_packed_disk_is_verified_as_published_and_then_unpacked(push, pull, config):
    config["image_import_opts"] = {"image_import_plugins": "[image_decompression]"}

    assert pull(f"{push.host}/{push.disk(gzip.compress(b'a disk'))}") == b"a disk"


@pytest.mark.parametrize("what", ["layer", "manifest"])
def test_what_was_changed_in_the_registry_is_refused(push, pull, folder, what):
    layer = push.blob(f"{what} as pushed".encode())
    manifest = push.manifest(layer)
    name = (layer if what == "layer" else manifest)["digest"].removeprefix("sha256:")
    (path,) = folder.glob(f"**/blobs/sha256/*/{name}/data")
    path.write_bytes(path.read_bytes().replace(b"pushed", b"forged").replace(b"disk.raw", b"evil.raw"))

    assert f"{name} was expected" in pull(f"{push.host}/disks/debian@{manifest['digest']}")


def test_basic_authentication(push, pull, config, folder):
    hashed = bcrypt.hashpw(LOGIN["password"].encode(), bcrypt.gensalt(4)).decode()
    (path := folder / "htpasswd").write_text(f"{LOGIN['username']}:{hashed}\n")
    with registry(folder, auth={"htpasswd": {"realm": "disks", "path": str(path)}}) as host:
        config["oci_download"]["plain_http_registries"] = f"[{host}]"
        reference = f"{host}/{push.disk(b'a disk')}"

        assert pull(reference, **LOGIN) == b"a disk"
        assert "it may need a username and password" in pull(reference)
        assert "check the username and password" in pull(reference, **LOGIN | {"password": "wrong"})


def test_one_token_serves_an_import_and_does_not_reach_the_storage(push, pull, hosted, token_service, storage):
    assert pull(f"{hosted}/{push.disk(b'a disk')}", **LOGIN) == b"a disk"

    assert [each.path for each in token_service.requests] == [
        "/token?service=disks&scope=repository%3Adisks%2Fdebian%3Apull"
    ]
    assert [each.headers["Authorization"] for each in storage.requests] == [None]


def test_only_a_public_repository_needs_no_password(push, pull, hosted, authority, monkeypatch):
    reference = f"{hosted}/{push.disk(b'a disk')}"

    assert "it may need a username and password" in pull(reference)
    assert "check the username and password" in pull(reference, **LOGIN | {"password": "wrong"})
    monkeypatch.setattr(authority, "is_public", True)
    assert pull(reference) == b"a disk"


def test_a_download_that_breaks_off_goes_on_with_a_new_token(
    push, pull, hosted, config, token_service, storage, monkeypatch
):
    def cut(data):
        token_service.requests.clear()
        return data[:3]

    monkeypatch.setattr("glance_oci_download.registry.TOKEN_SECONDS", 0)
    config["import_download"]["retries"] = 1
    storage.faults.append(cut)

    assert pull(f"{hosted}/{push.disk(b'a disk')}", **LOGIN) == b"a disk"
    assert len(token_service.requests) == 1


def test_an_untrusted_certificate_is_refused(pull, hosted, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")

    assert "certificate is not trusted" in pull(f"{hosted}/disks/debian")


def test_the_sites_filter_holds_for_the_registry_its_token_service_and_its_storage(
    push, pull, hosted, config, token_service, storage
):
    reference, ports = f"{hosted}/{push.disk(b'a disk')}", [hosted.partition(":")[2]]
    for server in (token_service, storage):
        config["import_filtering_opts"]["allowed_ports"] = f"[{','.join(ports)}]"

        assert f"port {server.server_port} is not allowed" in pull(reference, **LOGIN)
        assert not server.requests
        ports.append(str(server.server_port))
    config["import_filtering_opts"] = {"allowed_ports": "[]"}
    with pytest.raises(Invalid, match="its address is internal"):
        pull(reference)


def test_an_import_through_glance_api(push, hosted, config, tmp_path):
    port, programs = free_port(), Path(sys.executable).parent
    (tmp_path / "own.conf").write_text(
        "".join(f"[{name}]\n" + "".join(f"{k} = {v}\n" for k, v in each.items()) for name, each in config.items())
    )

    def call(path, body=None):
        request = urllib.request.Request(f"http://127.0.0.1:{port}/v2{path}", body and json.dumps(body).encode())
        request.add_header("Content-Type", "application/json")
        with DIRECT.open(request, timeout=60) as answer:
            return answer.read()

    manifest = push.manifest(push.blob(b"a disk"), tag="13")
    with running([programs / "glance-api", "--local", tmp_path, "--port", str(port)], port):
        image = "/images/" + json.loads(call("/images", {"disk_format": "raw", "container_format": "bare"}))["id"]
        call(f"{image}/import", {"method": {"name": "oci-download", "reference": f"{hosted}/disks/debian:13", **LOGIN}})
        deadline = time.monotonic() + 60
        while (record := json.loads(call(image)))["status"] == "importing" and time.monotonic() < deadline:
            time.sleep(0.05)

        assert call(f"{image}/file") == b"a disk"
        assert record["oci_source"] == f"{hosted}/disks/debian@{manifest['digest']}"
        assert b"s3cret" not in call(f"{image}/tasks")
    assert "glance-oci-download" in subprocess.check_output([programs / "glance-manage", "plugins"], text=True)
