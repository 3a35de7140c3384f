"""`session.info`: what a caller can learn about the service itself."""

from dataclasses import replace

from glance_core.errors import NotFound
from glance_core.ports import Described, Quota
from glance_core.runtime.stores import StoreInfo
from glance_core.work.call import Call


class Info:
    """The stores, and the caller's quotas."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def stores(self, *, details: bool = False) -> list[StoreInfo]:
        """List the stores of `enabled_backends`. Raise `NotFound` in the single-store config style."""
        self._call.assembly.check_open()
        self._call.stores.require_ids(NotFound("This site has a single store, with no id."))
        backends = self._call.stores.public.values()
        if not details:
            return [backend.info for backend in backends]
        self._call.access.require("stores_info_detail", {})
        return [
            replace(each.info, details=each.driver.describe()) if isinstance(each.driver, Described) else each.info
            for each in backends
        ]

    def quotas(self) -> dict[str, Quota]:
        """Return the limits that plugins hold the caller's project to, with their usage."""
        call = self._call
        call.assembly.check_open()
        if call.caller.project_id is None:
            return {}
        reports = call.hooks.ask("report_quotas", project_id=call.caller.project_id, usage=call.repository.images.usage)
        return {name: quota for report in reports for name, quota in report.items()}
