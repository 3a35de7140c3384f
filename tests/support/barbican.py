"""A real Barbican (SQLite, simple crypto, no queue) on loopback behind a Keystone, and keys to sign images with."""

import base64
import contextlib
import http.client
import os
import signal
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import dsa, ec, padding, rsa

from tests.support.client import Client
from tests.support.keystone import PASSWORD, write_ini
from tests.support.processes import Daemon, free_port
from tests.support.programs import absent

_NEW_KEY = {
    "RSA-PSS": lambda: rsa.generate_private_key(65537, 2048),
    "DSA": lambda: dsa.generate_private_key(1024),
    "ECC_SECP384R1": lambda: ec.generate_private_key(ec.SECP384R1()),
    "ECC_SECP521R1": lambda: ec.generate_private_key(ec.SECP521R1()),
}
KEY_TYPES = tuple(_NEW_KEY)


def barbican_home():
    folder = Path(os.environ.get("GLANCE_TEST_TOOLS") or Path(sys.prefix, "tools"), "barbican").absolute()
    return folder if (folder / "bin/barbican-manage").exists() else absent(folder / "bin/barbican-manage")


class Barbican:
    def __init__(self, workdir, keystone):
        self.home, self.workdir, self.keystone = barbican_home(), Path(workdir).absolute(), keystone
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.daemon = None

    def store(self, user, payload, secret_type):
        """Return the id of a new secret in the user's project."""
        secret = {
            "name": secret_type,
            "secret_type": secret_type,
            "payload": base64.b64encode(payload).decode(),
            "payload_content_type": "application/octet-stream",
            "payload_content_encoding": "base64",
        }
        answer = Client(self.port, user.headers).call("POST", "/v1/secrets", secret)
        assert answer.status == 201, answer.text
        return answer.json["secret_ref"].rpartition("/")[2]

    def has(self, user, secret_id):
        answer = Client(self.port, user.headers).get(f"/v1/secrets/{secret_id}")
        assert answer.status in (200, 404), answer.text
        return answer.status == 200

    def start(self):
        self._write_config()
        # Barbican takes no path to its config, but looks in ~/.barbican.
        options = {"cwd": self.workdir, "env": {**os.environ, "HOME": str(self.workdir)}}
        log = self.workdir / "barbican.log"
        self.keystone.add_endpoint("key-manager", self.url)
        self.daemon = Daemon([self.home / "bin/gunicorn"], log, self._answers, seconds=120, **options)
        return self

    def stop(self):
        if self.daemon:
            self.daemon.stop(signal.SIGKILL)
            self.daemon = None

    def _answers(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            return Client(self.port, {}).get("/").status == 300

    def _write_config(self):
        config = {
            "DEFAULT": {"host_href": self.url, "db_auto_create": True, "transport_url": "fake://"},
            "database": {"connection": f"sqlite:///{self.workdir}/barbican.sqlite", "sqlite_synchronous": False},
            "simple_crypto_plugin": {"kek": base64.urlsafe_b64encode(os.urandom(32)).decode()},
            "keystone_authtoken": {
                "auth_type": "password",
                "auth_url": self.keystone.url,
                "www_authenticate_uri": self.keystone.url,
                "username": "glance",
                "password": PASSWORD,
                "user_domain_id": "default",
                "project_name": "service",
                "project_domain_id": "default",
                "service_type": "key-manager",
                "token_cache_time": -1,  # so that a revoked token is refused at once
            },
        }
        (self.workdir / ".barbican").mkdir(parents=True)
        with open(self.workdir / ".barbican/barbican.conf", "w") as file:
            write_ini(file, config)
        pipeline = f"config:{self.home}/etc/barbican/barbican-api-paste.ini"
        settings = {
            "wsgi_app": f"paste.deploy:loadapp({pipeline!r})",
            "preload_app": True,
            "bind": f"127.0.0.1:{self.port}",
            "workers": 1,
            "timeout": 0,
            "control_socket_disable": True,
        }
        (self.workdir / "gunicorn.conf.py").write_text("".join(f"{k} = {v!r}\n" for k, v in settings.items()))


class Signer:
    """A new key, whose certificate is in the user's project and valid between two days counted from now."""

    def __init__(self, barbican, user, key_type="RSA-PSS", valid=(-1, 1)):
        self.key_type, self.key = key_type, _NEW_KEY[key_type]()
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "image signer")])
        start, end = (datetime.now(UTC) + timedelta(days=days) for days in valid)
        builder = x509.CertificateBuilder(name, name, self.key.public_key(), x509.random_serial_number(), start, end)
        pem = builder.sign(self.key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        self.certificate_id = barbican.store(user, pem, "certificate")

    def properties(self, data, hash_method="SHA-256"):
        algorithm = getattr(hashes, hash_method.replace("-", ""))()
        how = {
            "RSA-PSS": (padding.PSS(padding.MGF1(algorithm), padding.PSS.MAX_LENGTH), algorithm),
            "DSA": (algorithm,),
        }.get(self.key_type, (ec.ECDSA(algorithm),))
        return {
            "img_signature": base64.b64encode(self.key.sign(data, *how)).decode(),
            "img_signature_hash_method": hash_method,
            "img_signature_key_type": self.key_type,
            "img_signature_certificate_uuid": self.certificate_id,
        }
