"""A real Keystone (SQLite, fernet) on loopback, run from an environment of its own.

`python -m tests.support.keystone` runs it in the foreground, and prints the config sections and the CLI variables.
"""

import argparse
import base64
import configparser
import contextlib
import http.client
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.processes import Daemon, free_port
from tests.support.programs import tool

PASSWORD = "test-password"  # of every user
REGION = "RegionOne"
INTERFACES = ("public", "internal", "admin")
# Sizes are in MiB. They are high enough never to refuse a test.
LIMITS = {
    "image_size_total": 100_000,
    "image_stage_total": 100_000,
    "image_count_total": 10_000,
    "image_count_uploading": 1_000,
}


def write_ini(file, sections):
    parser = configparser.RawConfigParser(default_section="unused")
    parser.read_dict({name: {key: str(value) for key, value in body.items()} for name, body in sections.items()})
    parser.write(file)


class Keystone:
    """One identity service with its config, database and logs under `workdir`, which must be new or empty.

    It has the roles admin, manager, member, reader and service, the user admin (project admin) and the user
    glance (project service).
    """

    def __init__(self, workdir, *, port=None):
        self.bin = tool("keystone", "keystone-manage").parent
        self.workdir, self.port = Path(workdir).absolute(), port or free_port()
        self.url = f"http://127.0.0.1:{self.port}/v3"
        self.log = self.workdir / "keystone.log"
        self.daemon = None
        self._admin_token = None
        self._process_options = {"cwd": self.workdir, "env": {**os.environ, "OS_KEYSTONE_CONFIG_DIR": self.workdir}}

    def glance_config(self, image_url, *, region=REGION, limits=LIMITS):
        """Register `image_url` in `region`, and return the config sections of the server behind it.

        Call it once per region. `limits` become registered limits; None leaves unified limits off.
        """
        endpoint = self.add_endpoint("image", image_url, region)
        login = {
            "auth_type": "password",
            "auth_url": self.url,
            "username": "glance",
            "password": PASSWORD,
            "user_domain_id": "default",
        }
        scope = {"project_name": "service", "project_domain_id": "default"}
        config = {
            "DEFAULT": {"use_keystone_limits": bool(limits)},
            "keystone_authtoken": {**login, **scope, "www_authenticate_uri": self.url},
        }
        if limits:
            where = {"service_id": endpoint["service_id"], "region_id": region}
            wanted = [{**where, "resource_name": name, "default_limit": value} for name, value in limits.items()]
            self.call("POST", "/registered_limits", {"registered_limits": wanted})
            config["oslo_limit"] = {**login, "system_scope": "all", "endpoint_id": endpoint["id"]}
        return config

    def add_endpoint(self, service_type, url, region=REGION):
        """Put `url` in the catalog under all three interfaces; return the public endpoint."""
        self._ensure("region", id=region)
        service = self._ensure("service", type=service_type, name=service_type.replace("image", "glance"))
        fields = {"service_id": service["id"], "region_id": region, "url": url}
        public, *_ = [self._ensure("endpoint", **fields, interface=interface) for interface in INTERFACES]
        return public

    def add_user(self, name, project, roles=("member",)):
        """Create a user, and its project if that is new; return their ids in that order."""
        project_id = self._ensure("project", name=project, domain_id="default")["id"]
        user = {"name": name, "password": PASSWORD, "domain_id": "default"}
        user_id = self.call("POST", "/users", {"user": user})["user"]["id"]
        for role in roles:
            self.grant(f"/projects/{project_id}", user_id, role)
        return user_id, project_id

    def grant(self, scope, user_id, role):
        """`scope` is /system, /domains/ID or /projects/ID."""
        self.call("PUT", f"{scope}/users/{user_id}/roles/{self._ensure('role', name=role)['id']}")

    def set_limits(self, project_id, region=REGION, **limits):
        """Give a project limits of its own; once for each name."""
        service = self._ensure("service", type="image", name="glance")
        where = {"service_id": service["id"], "region_id": region, "project_id": project_id}
        wanted = [{**where, "resource_name": name, "resource_limit": value} for name, value in limits.items()]
        self.call("POST", "/limits", {"limits": wanted})

    def token(self, user="admin", project="admin", *, scope=None):
        """`scope` replaces the project: {"system": {"all": True}}, {"domain": {"id": ...}} or "unscoped"."""
        domain = {"id": "default"}
        password = {"user": {"name": user, "password": PASSWORD, "domain": domain}}
        return self.log_in("password", password, scope=scope or {"project": {"name": project, "domain": domain}})

    def log_in(self, method, credentials, **scope):
        auth = {"identity": {"methods": [method], method: credentials}, **scope}
        return self._request("POST", "/auth/tokens", {"auth": auth})[0]["X-Subject-Token"]

    def environment(self, user="admin", project="admin"):
        """The variables with which the `openstack` and `glance` commands log in."""
        return {
            "OS_AUTH_URL": self.url,
            "OS_USERNAME": user,
            "OS_PASSWORD": PASSWORD,
            "OS_PROJECT_NAME": project,
            "OS_USER_DOMAIN_ID": "default",
            "OS_PROJECT_DOMAIN_ID": "default",
        }

    def call(self, method, path, body=None, headers=None):
        """Call the identity API, as admin unless `headers` has a token; `path` is what follows /v3."""
        self._admin_token = self._admin_token or self.token()
        headers = {"X-Auth-Token": self._admin_token, **(headers or {})}
        return json.loads(self._request(method, path, body, headers)[1] or "null")

    @contextlib.contextmanager
    def frozen(self):
        """Meanwhile it accepts connections and answers nothing."""
        os.killpg(self.daemon.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.daemon.process.pid, signal.SIGCONT)

    def start(self):
        try:
            self._write_config()
            self._manage("db_sync")
            urls = (f"--bootstrap-{interface}-url={self.url}" for interface in INTERFACES)
            self._manage("bootstrap", f"--bootstrap-password={PASSWORD}", f"--bootstrap-region-id={REGION}", *urls)
            self.daemon = Daemon([self.bin / "gunicorn"], self.log, self._answers, seconds=120, **self._process_options)
            user_id, _ = self.add_user("glance", "service", ["service"])
            self.grant("/system", user_id, "reader")  # to read the limits of any project
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        if self.daemon:
            self.daemon.stop(signal.SIGKILL)
            self.daemon = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

    def _request(self, method, path, body=None, headers=None):
        headers = {"Content-Type": "application/json", **(headers or {})}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, f"/v3{path}", None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            data = response.read()
        if response.status >= 400:
            raise RuntimeError(f"Keystone answered {method} {path} with {response.status}: {data.decode()}")
        return response.headers, data

    def _answers(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            return self._request("GET", "")

    def _ensure(self, kind, **fields):
        """Find or create the resource that has these fields."""
        for found in self.call("GET", f"/{kind}s")[f"{kind}s"]:
            if fields.items() <= found.items():
                return found
        return self.call("POST", f"/{kind}s", {kind: fields})[kind]

    def _manage(self, *arguments):
        command = [self.bin / "keystone-manage", "--config-file", "keystone.conf", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, **self._process_options)
        if done.returncode:
            raise RuntimeError(f"keystone-manage {arguments[0]} failed: {(done.stdout + done.stderr)[-2000:]}")

    def _write_config(self):
        keys = self.workdir / "keys"
        keys.mkdir(mode=0o700, parents=True)
        (keys / "0").write_bytes(base64.urlsafe_b64encode(os.urandom(32)))
        config = {
            "database": {"connection": f"sqlite:///{self.workdir}/keystone.sqlite", "sqlite_synchronous": False},
            "identity": {"password_hash_rounds": 4},
            "token": {"provider": "fernet", "expiration": 86400},
            "cache": {"enabled": True, "backend": "dogpile.cache.memory"},  # right for one process only
            "oslo_messaging_notifications": {"driver": "noop", "transport_url": "fake://"},
            **{name: {"key_repository": keys} for name in ("fernet_tokens", "fernet_receipts", "credential")},
        }
        with open(self.workdir / "keystone.conf", "w") as file:
            write_ini(file, config)
        # These go in a file because Keystone would parse gunicorn's command line as its own.
        settings = {
            "wsgi_app": "keystone.wsgi.api:application",
            "preload_app": True,
            "bind": f"127.0.0.1:{self.port}",
            "workers": 1,  # so SQLite never meets a second writer
            "timeout": 0,
            "control_socket_disable": True,
            "accesslog": "access.log",
            "access_log_format": "%(m)s %(U)s?%(q)s %(s)s %(M)sms %(a)s",
        }
        (self.workdir / "gunicorn.conf.py").write_text("".join(f"{k} = {v!r}\n" for k, v in settings.items()))


def main():
    parser = argparse.ArgumentParser(description="Run Keystone until interrupted.")
    parser.add_argument("--port", type=int, help="default: a free one")
    parser.add_argument("--image-url", default="http://127.0.0.1:9292", help="default: %(default)s")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="keystone-") as workdir,
        Keystone(workdir, port=arguments.port) as keystone,
    ):
        write_ini(sys.stdout, {"paste_deploy": {"flavor": "keystone"}, **keystone.glance_config(arguments.image_url)})
        print("# export", *(f"{name}={value}" for name, value in keystone.environment().items()))
        print(f"# logs: {workdir}", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
