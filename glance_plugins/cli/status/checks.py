"""The checks of `glance-status upgrade check`."""

from glance_core.ports.checks import Check
from glance_plugins.cli.status import options, paste, storage

CHECKS = [
    Check(name="Database schema", run=storage.schema),
    Check(name="Store drivers", run=storage.drivers),
    Check(name="Options", run=options.unread),
    Check(name="Paste pipeline", run=paste.pipeline),
]
