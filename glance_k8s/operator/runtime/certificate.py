"""The webhook's certificate: self-signed, shared by the replicas in a Secret, and published to the API server."""

import ssl
import tempfile
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from glance_k8s.operator.model import OPERATOR, Object
from glance_k8s.operator.runtime.api import Api

SECRET = f"{OPERATOR}-webhook"
_LIFE, _RENEW_BEFORE = timedelta(days=3650), timedelta(days=30)


def ensure(api: Api, namespace: str) -> ssl.SSLContext:
    """Issue or renew the certificate if need be, publish it, and return its TLS context.

    It is safe to repeat. Of replicas that race, all but one get a 409 and find the winner's next time.
    """
    host = f"{OPERATOR}.{namespace}.svc"
    secret = api.get("Secret", namespace, SECRET)
    if secret is None:
        metadata = {"name": SECRET, "namespace": namespace}
        secret = api.create({"kind": "Secret", "metadata": metadata, "type": "kubernetes.io/tls", "data": _issue(host)})
    elif not _is_usable(secret.get("data") or {}, host):
        secret = api.replace({**secret, "data": _issue(host)})

    if configuration := api.get("ValidatingWebhookConfiguration", None, OPERATOR):
        clients = [webhook["clientConfig"] for webhook in configuration.get("webhooks", ())]
        if any(each.get("caBundle") != secret["data"]["tls.crt"] for each in clients):
            for each in clients:
                each["caBundle"] = secret["data"]["tls.crt"]
            api.replace(configuration)
    return _context(secret["data"])


def _is_usable(data: Object, host: str) -> bool:
    try:
        _context(data)
        certificate = x509.load_pem_x509_certificate(b64decode(data["tls.crt"]))
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (KeyError, ValueError, ssl.SSLError, x509.ExtensionNotFound):
        return False
    return x509.DNSName(host) in names and datetime.now(UTC) + _RENEW_BEFORE < certificate.not_valid_after_utc


def _context(data: Object) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as file:  # ssl reads keys from files only
        file.write(b64decode(data["tls.crt"]) + b"\n" + b64decode(data["tls.key"]))
        file.flush()
        context.load_cert_chain(file.name)
    return context


def _issue(host: str) -> dict[str, str]:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, OPERATOR)])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + _LIFE)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {"tls.crt": b64encode(certificate.public_bytes(pem)).decode(), "tls.key": b64encode(private).decode()}
