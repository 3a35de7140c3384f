"""What a caller can learn about the service itself."""

from dataclasses import replace

from glance_core.errors import NotFound
from glance_core.ports import Described, Quota
from glance_core.runtime.stores import StoreInfo
from glance_core.work.call import Service


class Info(Service):
    def stores(self, *, details: bool = False) -> list[StoreInfo]:
        """The stores of `enabled_backends`. Raise `NotFound` in the single-store config style."""
        if not self._parts.stores.are_named:
            raise NotFound("This site has a single store, with no id.")
        backends = self._parts.stores.backends.values()
        if not details:
            return [backend.info for backend in backends]
        self._access.require("stores_info_detail", {})
        return [
            replace(each.info, details=each.driver.describe()) if isinstance(each.driver, Described) else each.info
            for each in backends
        ]

    def quotas(self) -> dict[str, Quota]:
        """The limits that plugins hold the caller's project to, with their usage."""
        if self._caller.project_id is None:
            return {}
        usage = self._parts.images.usage
        reports = self._parts.hooks.ask("report_quotas", project_id=self._caller.project_id, usage=usage)
        return {name: quota for report in reports for name, quota in report.items()}
