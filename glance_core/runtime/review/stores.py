"""Which store options are read where. That depends on the stores that the config enables."""

from collections.abc import Sequence

from oslo_config import cfg

from glance_core.runtime.config import Config
from glance_core.runtime.review.known import Declared, Known
from glance_core.runtime.store_config import SECTION, SHARED_SECTION, ConfiguredStore

# How the options of each of Glance's types of store start.
_PREFIXES = {
    "cinder": ("cinder_",),
    "file": ("filesystem_",),
    "http": ("http_proxy_", "https_"),
    "rbd": ("rbd_", "rados_"),
    "s3": ("s3_",),
    "swift": ("swift_", "default_swift_"),
    "vmware": ("vmware_",),
}


class StoreSections:
    """`are_open` says that the stores have registered their options."""

    def __init__(self, config: Config, known: Known, stores: Sequence[ConfiguredStore], *, are_open: bool) -> None:
        self._config, self._known, self._stores, self._are_open = config, known, stores, are_open
        self.names = {name for store in stores for name in _sections(store)}

    def find(self, section: str, name: str) -> Declared | None:
        """Return the option, if a store that reads this section has it."""
        for store in self._readers(section):
            if _type_of(name) not in (None, store.type) and store.type in _PREFIXES:
                continue
            if found := self._known.find(store.section.lower(), name) or self._known.find(SHARED_SECTION, name):
                return Declared(section, found.opt)
            if store.served_by == "bridge" and (opt := self._known.of_drivers().get(name)):
                return Declared(section, opt)
        return None

    def options(self, section: str) -> dict[str, cfg.Opt]:
        """Return all that `find` may return for the section."""
        if not (readers := self._readers(section)):
            return {}
        opts = {name: each.opt for name, each in self._known.everything().get(SHARED_SECTION, {}).items()}
        opts |= self._known.of_drivers() if any(store.served_by == "bridge" for store in readers) else {}
        return {name: opt for name, opt in opts.items() if self.find(section, name)}

    def cannot_judge(self, section: str, name: str) -> bool:
        """Return whether the option may be one of a driver that is missing, or that lists none."""
        return not self._are_open and any(
            store.served_by != "native"
            and _type_of(name) in (None, store.type)
            and not any(_type_of(each) == store.type for each in self._known.of_drivers())
            for store in self._readers(section)
        )

    def is_spare(self, section: str, name: str, value: str) -> bool:
        """Return whether this is a tool's ready-made setting for a type of store, which no enabled store goes without.

        Tools write such options for every type, in a section of the type's name or in that of the older style.
        """
        kind = _type_of(name)
        if kind is None or section not in (kind, SECTION, SHARED_SECTION):
            return False
        stores = [store for store in self._stores if store.type == kind]
        if section in {store.section.lower() for store in stores}:
            return False
        if all(any(self._config.sources(each, name) for each in _sections(store)) for store in stores):
            return True
        found = self.find(stores[0].section.lower(), name)
        return found is not None and str(found.opt.default).lower() == value.rstrip("/").lower()

    def _readers(self, section: str) -> list[ConfiguredStore]:
        return [store for store in self._stores if section in _sections(store)]


def is_store_option(name: str) -> bool:
    return _type_of(name) is not None


def _sections(store: ConfiguredStore) -> list[str]:
    return [name.lower() for name in (store.section, store.fallback_section) if name]


def _type_of(name: str) -> str | None:
    return next((kind for kind, prefixes in _PREFIXES.items() if name.startswith(prefixes)), None)
