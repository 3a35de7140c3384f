"""Clients that know nothing of families find the current build by its name, at each step."""

import socket

import pytest

from tests.support.ansible import Ansible
from tests.support.client import until

pytestmark = [pytest.mark.slow, pytest.mark.programs]


def test_the_cli_and_ansible_resolve_the_name_throughout(openstack, local, tmp_path):
    ansible, api, disks = Ansible(tmp_path, local.login), local.api, {}

    def image(*arguments, status=0):
        return openstack.run(local.login, "image", *arguments, status=status).out.strip()

    def publish(data, disk_format="raw", status=0):
        (tmp_path / "disk").write_bytes(data)
        options = ("--file", tmp_path / "disk", "--disk-format", disk_format, "-f", "value", "-c", "id")
        disks[made := image("create", "debian", *options, status=status)] = data
        return made

    def cli_resolves_to(build):
        assert image("show", "debian", "-f", "value", "-c", "id") == build
        image("save", "debian", "--file", tmp_path / "saved")
        assert (tmp_path / "saved").read_bytes() == disks[build]

    def resolves_to(build):
        cli_resolves_to(build)
        assert ansible.image_ids("debian") == [build]

    assert api.call("PUT", "/v2/families/debian", {}).status == 201
    first = publish(b"\0first")

    cut = api.create(name="debian")
    with socket.create_connection(("127.0.0.1", api.target)) as upload:
        head = "Host: localhost\r\nContent-Type: application/octet-stream\r\nContent-Length: 100"
        upload.sendall(f"PUT /v2/images/{cut}/file HTTP/1.1\r\n{head}\r\n\r\n\0half".encode())
        until(lambda: api.show(cut)["status"] == "saving")
        resolves_to(first)
        assert api.show(cut)["status"] == "saving"
    until(lambda: api.show(cut)["status"] == "queued")
    publish(b"\0no qcow2", "qcow2", status=1)
    resolves_to(first)

    second = publish(b"\0second")
    resolves_to(second)

    image("set", "--unhidden", first)
    cli_resolves_to(first)
    present = ansible.run("image", name="debian", filename=str(tmp_path / "disk"), visibility="shared")
    assert (present["changed"], present["image"]["id"]) == (False, first)

    third = publish(b"\0third")
    image("set", "--hidden", "debian")
    assert image("show", "debian", "-f", "value", "-c", "id") == first

    image("set", "--unhidden", third)
    assert ansible.run("image", name="debian", state="absent")["changed"]
    assert api.get(f"/v2/images/{third}").status == 404
    resolves_to(first)
