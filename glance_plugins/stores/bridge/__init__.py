"""The bridge: a store type with no native plugin is served by its glance_store driver."""

from glance_plugins.stores.bridge.store import BridgeStore

__all__ = ["BridgeStore"]
