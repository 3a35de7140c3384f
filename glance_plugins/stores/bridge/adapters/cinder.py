"""The adapter for Cinder. Each attempt gets a volume of its own, whose id is unknown until the driver has finished."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from glance_store import exceptions
from oslo_config import cfg

from glance_core.ports import Read
from glance_plugins.stores.bridge.adapters.base import Adapter, Opened


class Cinder(Adapter):
    def start(self) -> None:
        # os-brick, oslo.privsep and oslo.concurrency take their options from the global config only.
        if "config_file" not in cfg.CONF:
            files = [path for path in self.context.conf.config_file if os.path.isfile(path)]
            cfg.CONF([], project="glance", default_config_files=files, default_config_dirs=[])
        super().start()

    def describe(self) -> Mapping[str, object]:
        return {"volume_type": self.options.cinder_volume_type, "use_multipath": self.options.cinder_use_multipath}

    def owns(self, url: str) -> bool:
        volume = self.parsed(url).store_location.volume_id
        return url in (f"cinder://{volume}", f"cinder://{self.backend}/{volume}")

    @contextmanager
    def opened(self, url: str, request: Read) -> Iterator[Opened]:
        from cinderclient.exceptions import NotFound

        with ExitStack() as stack:
            try:
                opened = stack.enter_context(super().opened(url, request))
            except exceptions.BackendException as error:
                # The driver wraps Cinder's 404 as it does Keystone's, which says nothing of the volume.
                if isinstance(error.__context__, NotFound):
                    raise exceptions.NotFound(message=str(error)) from error
                raise
            yield opened
