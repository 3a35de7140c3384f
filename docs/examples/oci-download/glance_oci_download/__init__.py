"""The `oci-download` import method: a disk that is kept as an artifact in an OCI registry."""

from oslo_config import cfg

from glance_core import Downloader, Fetcher, PluginContext, Status
from glance_core.errors import Invalid, quoted
from glance_core.ports import Import, Payload, Workspace
from glance_oci_download import manifests
from glance_oci_download.reference import Reference
from glance_oci_download.registry import Registry

SECTION = "oci_download"
OPTS = [cfg.ListOpt("plain_http_registries", default=[], help="Registries, as HOST or HOST:PORT, that have no TLS.")]
OPTIONAL = ("architecture", "file", "username", "password")


def list_opts() -> list[tuple[str, list[cfg.ListOpt]]]:
    return [(SECTION, OPTS)]


class OciDownload:
    starts_from = Status.QUEUED

    def __init__(self, context: PluginContext) -> None:
        self._fetcher, self._downloader = context.shared(Fetcher), context.shared(Downloader)
        # Most list options of an import stand in brackets, so operators write them here too.
        self._plain = {each.strip("[] ").lower() for each in context.options(OPTS, SECTION).plain_http_registries}

    def check(self, request: Import, /) -> None:
        for name, value in request.parameters.items():
            if name not in ("name", "reference", *OPTIONAL):
                raise Invalid(f"oci-download has no parameter {quoted(name)}; it has reference, {', '.join(OPTIONAL)}.")
            if not isinstance(value, str) or not value.isprintable() or not 0 < len(value) <= 8192:
                raise Invalid(f"The {name} must be a string of 1 to 8192 printable characters.")
        if ("username" in request.parameters) != ("password" in request.parameters):
            raise Invalid("Give both a username and a password, or neither.")
        self._fetcher.check(self._url(Reference.parse(request.parameters.get("reference"))))

    def open(self, request: Import, workspace: Workspace, /) -> Payload:
        given = {name: str(value) for name, value in request.parameters.items()}
        reference, properties = Reference.parse(given["reference"]), request.image.properties
        login = (given["username"], given["password"]) if "username" in given else None
        registry = Registry(self._fetcher, self._url(reference), reference.repository, login, workspace.checkpoint)

        architecture = given.get("architecture") or properties.get("hw_architecture") or properties.get("architecture")
        digest, manifest = manifests.resolve(registry, reference.version, architecture)
        layer = manifests.disk_layer(manifest, given.get("file"))

        algorithm, _, value = layer.digest.partition(":")
        blob = self._downloader.open(
            f"{self._url(reference)}/blobs/{layer.digest}",
            workspace.checkpoint,
            digests={algorithm: value},
            secret_headers=registry.authorization,  # not sent on to the storage that the registry redirects to
        )
        if blob.size not in (None, layer.size):
            blob.close()
            raise Invalid(f"The registry sends {blob.size} bytes, where the manifest says {layer.size}.")
        source = f"{reference.registry}/{reference.repository}@{digest}"
        return Payload(stream=blob, size=layer.size, verify=blob.verify, properties={"oci_source": source})

    def _url(self, reference: Reference) -> str:
        scheme = "http" if reference.registry in self._plain else "https"
        return f"{scheme}://{reference.api_host}/v2/{reference.repository}"
