"""What stands for a container image: the host's /usr, and one Python environment."""

import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.programs import ROOT, TOOLS, need

OURS = "registry.example.org/glance-core:2027.1"
REFERENCE = "registry.example.org/glance:2026.2"
USER = 42424
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ssl", "/etc/ld.so.cache", "/sys")
ETC = {
    "passwd": f"root:x:0:0::/root:/bin/sh\nglance:x:{USER}:{USER}::/var/lib/glance:/bin/false\n",
    "group": f"root:x:0:\nglance:x:{USER}:\n",
    "nsswitch.conf": "hosts: files\n",  # no name is ever asked of another machine
    "ld.so.preload": "/etc/pod_ip.so\n",
}


@dataclass
class Image:
    environment: Path
    entrypoint: list = field(default_factory=list)
    files: dict = field(default_factory=dict)  # path in the image: path on the host
    env: dict = field(default_factory=dict)
    user: int = USER

    def content(self):
        same_place = [*SYSTEM, sys.base_prefix, self.environment]
        if self.environment == Path(sys.prefix):
            same_place += ROOT.glob("glance_*")  # an editable install
        found = {str(path): str(path) for path in same_place if Path(path).exists()}
        return found | {target: str(source) for target, source in self.files.items()}

    def variables(self):
        return {"PATH": f"{self.environment}/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", **self.env}


def known_images():
    """Return the images by name. A test that runs the reference first asks for `tool("reference", ...)`."""
    return {OURS: Image(Path(sys.prefix)), REFERENCE: Image(TOOLS / "reference")}


def write_etc(folder):
    """Write the files that every container has in /etc, and return them as `Image.files`."""
    folder.mkdir()
    for name, text in ETC.items():
        (folder / name).write_text(text)
    source = Path(__file__).with_name("pod_ip.c")
    subprocess.run([need("gcc"), "-shared", "-fPIC", "-o", folder / "pod_ip.so", source], check=True)
    for path in folder.iterdir():
        path.chmod(0o644)
    return {f"/etc/{path.name}": str(path) for path in folder.iterdir()}
