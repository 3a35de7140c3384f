"""A glance_store driver as a third party might write one. It keeps files, and reads no ranges."""

from pathlib import Path

from glance_store import capabilities, driver, exceptions, location
from oslo_config import cfg

CONTEXTS = []


class StoreLocation(location.StoreLocation):
    def parse_uri(self, uri):
        self.name = uri.rpartition("/")[2]


class Store(driver.Store):
    _CAPABILITIES = capabilities.BitMasks.RW_ACCESS
    OPTIONS = (
        cfg.StrOpt("vault_folder"),
        cfg.StrOpt("vault_password", secret=True),
        cfg.IntOpt("vault_chunk_size", default=300_000),
    )

    def get_schemes(self):
        return ("vault",)

    def configure_add(self):
        options = self.conf.glance_store
        if self.backend_group:
            options = driver.BackendGroupConfiguration(self.OPTIONS, self.backend_group, conf=self.conf)
        self.folder, self.step = Path(options.vault_folder), options.vault_chunk_size
        self._url_prefix = "vault://vault"

    @capabilities.check
    def get(self, location, offset=0, chunk_size=None, context=None):
        def chunks():
            with open(path, "rb") as file:
                yield from iter(lambda: file.read(self.step), b"")

        CONTEXTS.append(("get", context))
        path = self._existing(location)
        return chunks(), path.stat().st_size

    def get_size(self, location, context=None):
        return self._existing(location).stat().st_size

    def add(self, image_id, image_file, image_size, hashing_algo, context=None, verifier=None):
        CONTEXTS.append(("add", context))
        with open(self.folder / image_id, "xb") as file:
            try:
                # As an HTTP client does, it stops at the declared size.
                while not 0 < image_size <= file.tell() and (chunk := image_file.read(self.step)):
                    file.write(chunk)
            except Exception:
                (self.folder / image_id).unlink()
                raise
            return f"{self.url_prefix}/{image_id}", file.tell(), "", "", {"shelf": "top"}

    def delete(self, location, context=None):
        CONTEXTS.append(("delete", context))
        self._existing(location).unlink()

    def _existing(self, location):
        if not (path := self.folder / location.store_location.name).exists():
            raise exceptions.NotFound(image=path.name)
        return path
