"""Reading a range of one volume through its transfer Pod."""

from glance_core.errors import DataNotFound, StoreFull, StoreUnavailable
from glance_core.ports import Read
from glance_k8s.csi.layout import Volume
from glance_k8s.csi.pods import Pods
from glance_k8s.csi.wire import Exchange, Unreachable


class CsiReader:
    def __init__(self, pods: Pods, volume: Volume, request: Read) -> None:
        self._pods, self._volume, self.size = pods, volume, volume.length
        self._position = request.offset
        self._end = self.size if request.length is None else min(self.size, request.offset + request.length)
        self._exchange = self._connect() if self._position < self._end else None

    def read(self, size: int, /) -> bytes:
        if self._exchange is None or (size := min(size, self._end - self._position)) <= 0:
            return b""
        try:
            data = self._exchange.read(size)
        except Unreachable:  # as when the Pod's node is drained
            try:
                self._exchange = self._connect()
            except DataNotFound:
                raise StoreUnavailable("The CSI store's volume was deleted during the download.") from None
            data = self._exchange.read(size)
        self._position += len(data)
        return data

    def close(self) -> None:
        if self._exchange:
            self._exchange.close()
            self._exchange = None

    def _connect(self) -> Exchange:
        try:
            return self._pods.begin_read(self._volume, self._position, self._end)
        except StoreFull as error:  # no fault of the download's size
            raise StoreUnavailable("The CSI store cannot start a transfer Pod: its namespace is over quota.") from error
