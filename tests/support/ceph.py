"""A real Ceph on loopback: one monitor and one OSD, with cephx, from the distribution's packages."""

import contextlib
import json
import signal
import subprocess
import sysconfig
import uuid
from pathlib import Path

from tests.support.processes import Daemon, free_port, listens
from tests.support.programs import absent, need

SYSTEM_PACKAGES = Path("/usr/lib/python3/dist-packages")
USER = "glance"
CONFIG = """\
[global]
{fsid_line}
mon_host = v2:127.0.0.1:{port}
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
ms_bind_msgr1 = false
keyring = {folder}/keyring
run_dir = {folder}
crash_dir = {folder}
admin_socket =
log_file =
mon_cluster_log_file =
osd_pool_default_size = 1
osd_crush_chooseleaf_type = 0
mon_data_avail_crit = 0
paxos_propose_interval = 0.05

[mon]
mon_data = {folder}/mon
public_addr = v2:127.0.0.1:{port}

[osd]
osd_data = {folder}/osd
bluestore_block_size = 8589934592
osd_memory_target = 1073741824
"""


def bindings(folder):
    """Link the distribution's rados and rbd modules into `folder`, for an environment that cannot see them."""
    for name in ("rados", "rbd"):
        module = SYSTEM_PACKAGES / (name + sysconfig.get_config_var("EXT_SUFFIX"))
        if not module.exists():
            absent(f"python3-{name} for this version of Python")
        (folder / module.name).symlink_to(module)
    return folder


class Ceph:
    def __init__(self, folder):
        self.folder, self.fsid, self.port = folder, str(uuid.uuid4()), free_port()
        self.conf = self.write_conf("ceph.conf", fsid=self.fsid)
        self.daemons = []
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def write_conf(self, name, *, fsid=None, port=None):
        text = CONFIG.format(fsid_line=f"fsid = {fsid}" if fsid else "", port=port or self.port, folder=self.folder)
        (self.folder / name).write_text(text)
        return self.folder / name

    def store_options(self, pool, **options):
        own = {"rbd_store_ceph_conf": self.conf, "rbd_store_user": USER, "rbd_store_pool": pool}
        return own | {"rbd_store_chunk_size": 1} | options

    def new_pool(self):
        self.run("ceph", "osd", "pool", "create", name := f"pool-{uuid.uuid4().hex[:8]}", "4")
        self.run("rbd", "pool", "init", name)
        return name

    def rbd(self, *arguments):
        return json.loads(self.run("rbd", *arguments, "--format=json"))

    def run(self, program, *arguments):
        return self._run(program, "--conf", self.conf, *arguments)

    def close(self):
        while self.daemons:
            with contextlib.suppress(ProcessLookupError):
                self.daemons.pop().stop(signal.SIGKILL)

    def _run(self, program, *arguments):
        done = subprocess.run([need(program), *arguments], capture_output=True, timeout=150)
        assert done.returncode == 0, done.stderr.decode()[-2000:]
        return done.stdout

    def _start(self):
        keyring, monmap, osd_id = self.folder / "keyring", self.folder / "monmap", str(uuid.uuid4())
        self._run("ceph-authtool", "--create-keyring", keyring)
        for name, caps in {
            "mon.": {"mon": "allow *"},
            "client.admin": {"mon": "allow *", "osd": "allow *"},
            "osd.0": {"mon": "allow profile osd", "osd": "allow *"},
            f"client.{USER}": {"mon": "profile rbd", "osd": "profile rbd"},
        }.items():
            granted = [word for service, cap in caps.items() for word in ("--cap", service, cap)]
            self._run("ceph-authtool", keyring, "--gen-key", "--name", name, *granted)
        self.run("monmaptool", "--create", "--fsid", self.fsid, "--addv", "a", f"[v2:127.0.0.1:{self.port}]", monmap)
        self.run("ceph-mon", "--mkfs", "--id=a", "--monmap", monmap)
        self._spawn("ceph-mon", "a", lambda: listens(self.port))
        self.run("ceph", "osd", "create", osd_id)
        (self.folder / "osd").mkdir()
        self.run("ceph-osd", "--mkfs", "--id=0", "--osd-uuid", osd_id)
        self._spawn(
            "ceph-osd", "0", lambda: json.loads(self.run("ceph", "osd", "stat", "--format=json"))["num_up_osds"]
        )

    def _spawn(self, program, name, ready):
        command = [need(program), "--conf", self.conf, "-d", f"--id={name}"]
        self.daemons.append(Daemon(command, self.folder / f"{program}.log", ready, seconds=150))
