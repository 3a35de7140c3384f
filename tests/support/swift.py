"""A real one-node Swift on loopback, behind a real Keystone, from the distribution's packages."""

import getpass
import signal
import socket
import subprocess

from tests.support.keystone import PASSWORD, write_ini
from tests.support.processes import Daemon, free_port, listens
from tests.support.programs import need

USER, PROJECT = "swift-user", "swift-project"


class Swift:
    def __init__(self, folder, keystone):
        self.folder, self.keystone, self.daemons = folder, keystone, []
        self._syslog = socket.socket(type=socket.SOCK_DGRAM)  # never read: Swift would log to the machine's
        self._syslog.bind(("127.0.0.1", 0))
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def accounts_file(self):
        """A swift_store_config_file, with the reference ref1."""
        account = {"auth_address": self.keystone.url, "user": f"{PROJECT}:{USER}", "key": PASSWORD}
        return self._write("accounts.conf", {"ref1": account})

    def account_url(self, project_id):
        return f"http://127.0.0.1:{self.port}/v1/AUTH_{project_id}"

    def close(self):
        while self.daemons:
            self.daemons.pop().stop(signal.SIGKILL)
        self._syslog.close()

    def _start(self):
        (self.folder / "devices" / "disk").mkdir(parents=True)
        for kind in ("account", "container", "object"):
            port = free_port()
            for words in (["create", "2", "1", "0"], ["add", f"r1z1-127.0.0.1:{port}/disk", "1"], ["rebalance"]):
                command = [need("swift-ring-builder"), self.folder / f"{kind}.builder", *words]
                subprocess.run(command, check=True, capture_output=True)
            app = {"pipeline:main": {"pipeline": f"{kind}-server"}, f"app:{kind}-server": {"use": f"egg:swift#{kind}"}}
            self._spawn(kind, port, app)
        self.port = free_port()
        login = self.keystone.glance_config("http://127.0.0.1/unused", region="Unused", limits=None)
        proxy = {
            "pipeline:main": {"pipeline": "authtoken keystoneauth dlo proxy-server"},
            "filter:authtoken": {
                "paste.filter_factory": "keystonemiddleware.auth_token:filter_factory",
                **login["keystone_authtoken"],
            },
            "filter:keystoneauth": {"use": "egg:swift#keystoneauth", "operator_roles": "member"},
            "filter:dlo": {"use": "egg:swift#dlo"},
            "app:proxy-server": {"use": "egg:swift#proxy", "account_autocreate": True},
        }
        self._spawn("proxy", self.port, proxy)
        self.keystone.add_endpoint("object-store", self.account_url("%(project_id)s"))
        _, self.project_id = self.keystone.add_user(USER, PROJECT)

    def _spawn(self, kind, port, sections):
        common = {"bind_ip": "127.0.0.1", "bind_port": port, "workers": 0, "user": getpass.getuser()}
        common |= {"swift_dir": self.folder, "devices": self.folder / "devices", "mount_check": False}
        common |= {"log_udp_host": "127.0.0.1", "log_udp_port": self._syslog.getsockname()[1]}
        command = [need(f"swift-{kind}-server"), self._write(f"{kind}.conf", {"DEFAULT": common, **sections}), "-v"]
        self.daemons.append(Daemon(command, self.folder / f"{kind}.log", lambda: listens(port), seconds=120))

    def _write(self, name, sections):
        with open(self.folder / name, "w") as file:
            write_ini(file, sections)
        return self.folder / name
