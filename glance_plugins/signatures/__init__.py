"""What the service does with the key manager: verify signed images, and delete Cinder's encryption keys."""

from glance_core import PluginContext
from glance_plugins.signatures.listener import KeyManagerHooks

__all__ = ["factory"]


def factory(context: PluginContext) -> KeyManagerHooks:
    return KeyManagerHooks(context)
