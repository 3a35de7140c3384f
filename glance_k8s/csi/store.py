"""The store port, on the claims of one prefix in one namespace."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from glance_core import Location, PluginContext, get_logger
from glance_core.errors import DataNotFound, StoreUnavailable
from glance_core.ports import Access, Entry, Read, Stat, Write
from glance_k8s.csi.cdi import Cdi
from glance_k8s.csi.consumers import check_unused
from glance_k8s.csi.failures import already_stored
from glance_k8s.csi.kube import CLAIM, DATA_VOLUME, Json, Kube, created_at, is_terminating, name_of
from glance_k8s.csi.layout import Layout, Volume
from glance_k8s.csi.options import Options
from glance_k8s.csi.pods import Pods
from glance_k8s.csi.reader import CsiReader
from glance_k8s.csi.volumes import Volumes
from glance_k8s.csi.writer import CsiWriter, WriterTools

LOG = get_logger(__name__)


class CsiStore:
    def __init__(self, context: PluginContext) -> None:
        self._options = options = Options.read(context)
        self._kube, self._layout = Kube(options.namespace, options.kubeconfig, options.timeout), Layout(options)
        self._pods = Pods(self._kube, options)
        self._volumes = Volumes(self._kube, options, self._layout, self._pods)

    def owns(self, url: str, /) -> bool:
        return self._layout.name_in(url) is not None

    def open(self, url: str, request: Read, /) -> CsiReader:
        return CsiReader(self._pods, _committed(self._claim(url)), request)

    def stat(self, url: str, request: Access, /) -> Stat:
        volume = _committed(self._claim(url))
        return Stat(size=volume.length, image_id=volume.image_id)

    def create(self, request: Write, /) -> CsiWriter:
        if self.find(request.image_id, request):
            raise already_stored(request.image_id)  # now, rather than after the whole transfer
        tools = WriterTools(self._options, self._layout, self._pods, self._volumes, Cdi(self._kube, self._options))
        return CsiWriter(tools, request)

    def delete(self, url: str, request: Access, /) -> None:
        if not self.owns(url):
            LOG.warning("The volume %r is outside csi_namespace and csi_volume_prefix, so it is not deleted", url)
            return
        claim = self._claim(url)
        if claim and is_terminating(claim):  # a worker died before it had removed the Pods that hold it
            self._volumes.remove(claim)
        volume = _committed(claim)
        check_unused(self._kube, volume, self._layout.data_source_name(volume.image_id))
        if request.fence:  # the removal names the uid that was read before this, so it can hit no later claim
            request.fence.confirm()
        self._volumes.remove(volume.claim)

    def abandon(self, request: Write, /) -> list[Location]:
        volume = self._volumes.discard(request.image_id, self._layout.name(request))
        return [self._layout.location(volume.name)] if volume else []

    def entries(self, request: Access, /) -> Iterator[Entry]:
        # A DataVolume has no claim yet if, say, it is over the quota.
        uploads = {name_of(each): each for each in self._kube.list(DATA_VOLUME, labels=self._layout.selector())}
        for claim in self._kube.list(CLAIM, labels=self._layout.selector()):
            uploads.pop(name_of(claim), None)
            if not is_terminating(claim):
                yield self._entry(claim, Volume.committed(claim))
        yield from (self._entry(each, None) for each in uploads.values())

    def find(self, image_id: str, request: Access, /) -> list[Location]:
        claims = filter(Volume.committed, self._volumes.of_image(image_id))
        return [self._layout.location(name_of(each)) for each in claims]

    def identity(self, url: str, request: Access, /) -> str:
        return f"csi:{_committed(self._claim(url)).claim['metadata']['uid']}"

    def discard(self, entry: Entry, request: Access, /) -> None:
        if entry.image_id is not None and entry.attempt is not None:
            self._volumes.discard(entry.image_id, entry.attempt)

    def describe(self) -> Mapping[str, object]:
        shown = ("namespace", "storage_class", "volume_prefix", "access_mode", "use_cdi", "publish_data_sources")
        return {f"csi_{name}": getattr(self._options, name) for name in shown}

    def close(self) -> None:
        self._kube.close()

    def _claim(self, url: str) -> Json | None:
        if (name := self._layout.name_in(url)) is None:
            # Not "missing": the data may well be there.
            raise StoreUnavailable("The data is not under the CSI store's csi_namespace and csi_volume_prefix.")
        return self._volumes.claim(name)

    def _entry(self, document: Json, volume: Volume | None) -> Entry:
        name, created = name_of(document), created_at(document)
        entry = Entry(name=name, size=None, modified_at=created, image_id=self._layout.image_of(document))
        if entry.image_id is None:
            return entry
        if volume is None:
            return replace(entry, attempt=name)
        return replace(entry, size=volume.length, location=self._layout.location(name))


def _committed(claim: Json | None) -> Volume:
    if (volume := Volume.committed(claim)) is None:
        raise DataNotFound("The CSI store has no finished volume of that name.")
    return volume
