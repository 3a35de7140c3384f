"""The adapter for Cinder. Each attempt gets a volume of its own, whose id is unknown until the driver has finished."""

import os
from collections.abc import Mapping

from oslo_config import cfg

from glance_plugins.stores.bridge.adapters.base import Adapter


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
