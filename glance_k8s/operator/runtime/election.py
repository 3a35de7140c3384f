"""One leader among the replicas, by a Lease.

The client's own elector has no timeouts, never gives the lease back, and lets a deposed leader go on writing.
"""

import logging
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime

from glance_k8s.operator.model import OPERATOR, Object
from glance_k8s.operator.runtime.api import Api, ApiError

LOG = logging.getLogger(__name__)


class Election:
    """One replica's part in the election.

    Clocks differ, so a lease has run out when it has not changed for its duration by this process's clock.
    """

    def __init__(self, api: Api, namespace: str, identity: str, seconds: int) -> None:
        self._api, self._namespace, self._identity, self._seconds = api, namespace, identity, seconds
        self._leads_until = 0.0
        self._seen, self._seen_at = "", 0.0
        self._resigned = False
        self._lock = threading.Lock()

    def win(self) -> None:
        while not self._claim():
            time.sleep(self._seconds / 8)
        LOG.info("%s is the leader", self._identity)

    def keep(self) -> None:
        """Renew the lease until the lead is lost."""
        while self._leads():
            time.sleep(self._seconds / 8)
            if self._leads():
                self._claim()
        LOG.warning("%s is no longer the leader", self._identity)

    def require_lead(self) -> None:
        if not self._leads():
            raise ApiError(0, "this replica is no longer the leader")

    def resign(self) -> None:
        """Give the lease back, to spare the next leader the wait."""
        with self._lock, suppress(ApiError):
            self._resigned, self._leads_until = True, 0.0
            lease = self._api.get("Lease", self._namespace, OPERATOR)
            if lease and lease["spec"].get("holderIdentity") == self._identity:
                self._api.replace({**lease, "spec": {**lease["spec"], "holderIdentity": ""}})

    def _leads(self) -> bool:
        return time.monotonic() < self._leads_until

    def _claim(self) -> bool:
        with self._lock:
            began = time.monotonic()
            try:
                if self._resigned or not self._write(self._api.get("Lease", self._namespace, OPERATOR)):
                    self._leads_until = 0.0
                    return False
            except ApiError as error:
                if error.status != 409:
                    LOG.warning("Cannot claim the lease: %s", error)
                return False
            self._leads_until = began + self._seconds * 2 / 3  # the rest is for writes that are on their way
            return True

    def _write(self, lease: Object | None) -> bool:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        ours = {"holderIdentity": self._identity, "leaseDurationSeconds": self._seconds, "renewTime": now}
        if lease is None:
            metadata = {"name": OPERATOR, "namespace": self._namespace}
            self._api.create({"kind": "Lease", "metadata": metadata, "spec": {**ours, "acquireTime": now}})
            return True
        spec = lease["spec"]
        if lease["metadata"]["resourceVersion"] != self._seen:
            self._seen, self._seen_at = lease["metadata"]["resourceVersion"], time.monotonic()
        if (holder := spec.get("holderIdentity")) != self._identity:
            if holder and time.monotonic() < self._seen_at + spec.get("leaseDurationSeconds", self._seconds):
                return False
            ours |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
        self._api.replace({**lease, "spec": {**spec, **ours}})
        return True
