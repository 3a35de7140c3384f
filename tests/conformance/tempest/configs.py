"""The config of the image servers and of Tempest, for one profile."""

import collections
from collections.abc import Mapping
from pathlib import Path

from tests.conformance.tempest.profiles import Profile
from tests.conformance.tempest.samples import write_manifest
from tests.support.keystone import LIMITS, PASSWORD, REGION, Keystone, write_ini
from tests.support.processes import free_port
from tests.support.servers import Server

STORES = {"store1": 30, "store2": 20, "store3": 10}  # Tempest wants weight order to equal name order

Sections = Mapping[str, Mapping[str, object]]


def merged(*layers: Sections) -> Sections:
    sections: dict[str, dict[str, object]] = collections.defaultdict(dict)
    for layer in layers:
        for name, options in layer.items():
            sections[name].update(options)
    return sections


def image_servers(
    profile: Profile, folder: Path, keystone: Keystone, web_port: int, database: str | None
) -> list[Server]:
    """Register and configure the servers of a profile, without starting them."""
    ports = {node: free_port() for node in (("node1", "node2") if profile.second_node else ("node1",))}
    urls = [f"http://127.0.0.1:{port}" for port in ports.values()]
    identity = keystone.glance_config(urls[0], region=profile.name, limits=LIMITS if profile.limits else None)
    if profile.second_node:
        keystone.add_endpoint("image-remote", urls[1], profile.name)
    config: dict[str, dict[str, object]] = {
        "DEFAULT": {
            "enabled_backends": ",".join([*(f"{name}:file" for name in STORES), "web:http"]),
            "enabled_import_methods": "[glance-direct,web-download,copy-image,glance-download]",
            "show_multiple_locations": profile.show_locations,
            "show_image_direct_url": profile.show_locations,
            "do_secure_hash": profile.secure_hash,
        },
        "image_format": {"require_image_format_match": profile.format_match},
        # Loopback is refused unless it is listed. glance-download fetches from the first node.
        "import_filtering_opts": {"allowed_hosts": "[127.0.0.1]", "allowed_ports": f"[{web_port},{ports['node1']}]"},
    }
    for name, weight in STORES.items():
        config[name] = {"filesystem_store_datadir": folder / "node1" / name, "weight": weight}
    if profile.conversion:
        config["image_import_opts"] = {"image_import_plugins": "[image_conversion]"}
        config["image_conversion"] = {"output_format": "raw"}
    return [
        Server(
            folder / node,
            flavor="keystone+cachemanagement",
            stores=tuple(STORES),
            database=database or f"sqlite:///{folder}/glance.sqlite",
            config=merged(identity, config, {"DEFAULT": {"image_cache_dir": folder / node / "cache"}}),
            port=port,
        )
        for node, port in ports.items()
    ]


def write_tempest_conf(profile: Profile, folder: Path, keystone: Keystone, web_port: int) -> None:
    image_url = f"http://127.0.0.1:{web_port}/image.qcow2"
    image: dict[str, object] = {
        "region": profile.name,
        "http_image": image_url,  # the defaults of these two are on the internet
        "http_qcow2_image": image_url,
        "image_caching_enabled": True,
        "build_timeout": 30,
    }
    if profile.second_node:
        image["alternate_image_endpoint"] = "image-remote"
    if profile.conversion:
        image["images_manifest_file"] = write_manifest(folder / "formats")
    config: Sections = {
        "DEFAULT": {"log_file": folder / "tempest.log", "debug": True},
        "oslo_concurrency": {"lock_path": folder / "locks"},
        "auth": {
            "admin_username": "admin",
            "admin_password": PASSWORD,
            "admin_project_name": "admin",
            "admin_domain_name": "Default",
            "create_isolated_networks": False,
        },
        "identity": {"uri_v3": keystone.url, "region": REGION},
        # The format tests skip unless Nova is claimed. Those that would call it are excluded.
        "service_available": {
            "nova": profile.conversion,
            **dict.fromkeys(("cinder", "neutron", "swift", "horizon"), False),
        },
        "enforce_scope": {"glance": True, "keystone": True},
        "image": image,
        "image-feature-enabled": {
            "import_image": True,
            "os_glance_reserved": True,
            "image_format_enforcement": profile.format_match,
            "http_store_enabled": True,
            "store_weight_enabled": True,
            "manage_locations": profile.show_locations,
            "do_secure_hash": profile.secure_hash,
            "image_conversion": profile.conversion,
        },
    }
    with open(folder / "tempest.conf", "w") as file:
        write_ini(file, config)
