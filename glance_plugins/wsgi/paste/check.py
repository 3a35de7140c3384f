"""The row "Paste pipeline" of `glance-status upgrade check`. It asks what start-up asks."""

from collections.abc import Iterator
from importlib import metadata

from glance_core import PluginContext
from glance_core.ports.checks import Check, Remark
from glance_plugins.wsgi.auth import flavor, port
from glance_plugins.wsgi.middleware import audit, oslo
from glance_plugins.wsgi.paste import wishes


def check_pipeline(context: PluginContext) -> Iterator[Remark]:
    installed = metadata.entry_points(group=port.GROUP).names - {flavor.LOCAL}
    for name in flavor.configured_names(context):
        if name not in installed:
            yield Remark.failure(f"The flavor names {name!r}, which is none of {', '.join(sorted(installed))}.")
    asked = wishes.read(context)
    if flavor.as_written(context) in flavor.OPEN_IN_GLANCE and not asked.parts("keystone_authtoken"):
        yield Remark.failure(
            "With this flavor Glance is open to all; here Keystone is required. Set flavor = keystone."
        )
    yield from asked.remarks
    oslo.take_settings(context, asked)
    oslo.healthcheck(context, asked)
    audit.auditor(context, asked)


CHECKS = [Check(name="Paste pipeline", run=check_pipeline)]
