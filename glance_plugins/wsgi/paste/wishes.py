"""What the flavor's pipeline in the paste file asks for, and what of that this service cannot do."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from glance_core import PluginContext, get_logger
from glance_core.errors import ConfigError
from glance_core.ports.checks import Remark
from glance_plugins.wsgi.auth import flavor
from glance_plugins.wsgi.paste import file
from glance_plugins.wsgi.paste.file import Part

LOG = get_logger(__name__)

# The factories whose work the service knows, by the start of their names.
_ROLES = {
    "stock": (
        *("glance.api:", "glance.api.versions:", "glance.api.v1.router:", "glance.api.v2.router:", "egg:Paste#urlmap"),
        *("glance.api.middleware.version_negotiation:", "glance.api.middleware.context:ContextMiddleware"),
        *("osprofiler.web:", "egg:osprofiler#osprofiler"),  # it needs [profiler] in Glance too
        *("oslo_middleware:RequestId", "oslo_middleware.request_id:", "egg:oslo.middleware#request_id"),
        *("oslo_middleware:CatchErrors", "oslo_middleware.catch_errors:", "egg:oslo.middleware#catch_errors"),
    ),
    "open": ("glance.api.middleware.context:UnauthenticatedContextMiddleware",),
    "caching": ("glance.api.middleware.cache:",),
    "cachemanagement": ("glance.api.middleware.cache_manage:",),
    "gzip": ("glance.api.middleware.gzip:",),
    "audit": ("keystonemiddleware.audit:", "egg:keystonemiddleware#audit"),
    "keystone_authtoken": ("keystonemiddleware.auth_token:", "egg:keystonemiddleware#auth_token"),
    "cors": ("oslo_middleware:CORS", "oslo_middleware.cors:", "egg:oslo.middleware#cors"),
    "oslo_middleware": (
        *("oslo_middleware:HTTPProxyToWSGI", "oslo_middleware.http_proxy_to_wsgi:"),
        "egg:oslo.middleware#http_proxy_to_wsgi",
    ),
    "healthcheck": ("oslo_middleware:Healthcheck", "oslo_middleware.healthcheck:", "egg:oslo.middleware#healthcheck"),
}


@dataclass(frozen=True)
class Wishes:
    """What the paste file at `path` asks for. A remark that is a failure stops start-up."""

    path: str | None = None
    remarks: list[Remark] = field(default_factory=list)
    reached: list[Part] = field(default_factory=list)

    def parts(self, role: str) -> list[Part]:
        """Return the pipeline's `audit` filters, or its parts whose options stand in the section `role`."""
        return [part for part in self.reached if _role(part) == role]

    def bad_part(self, part: Part, cause: str) -> ConfigError:
        return ConfigError(f"{self.path}: [{part.kind}:{part.name}] {cause}")


def honoured(context: PluginContext) -> Wishes:
    """Return the wishes. Raise `ConfigError` for those that cannot be met, and log what will be different."""
    wishes = read(context)
    if failures := [each.text for each in wishes.remarks if each.level == "failure"]:
        raise ConfigError(" ".join(failures))
    for remark in wishes.remarks:
        LOG.warning("%s", remark.text)
    return wishes


def read(context: PluginContext) -> Wishes:
    options, chosen = context.options(flavor.OPTS, flavor.SECTION), flavor.as_written(context)
    if (path := file.find(context, options.config_file)) is None:
        absent = Remark.warning(f"The paste file {options.config_file} is not there, so none of its filters will run.")
        return Wishes(remarks=[absent] if options.config_file else [])
    parts, root = file.parse(path, context.read_text(path)), f"glance-api-{chosen}" if chosen else "glance-api"
    if root not in parts:
        is_lost = any(_role(part) == "audit" for part in parts.values())
        unused = Remark.warning(f"{path} has no pipeline {root}, so its audit filter will not run.")
        return Wishes(path, [unused] if is_lost else [])
    reached = file.reachable(parts, root, chosen)
    remarks = [each for part in reached for each in _differences(part, chosen)]
    if chosen.startswith(flavor.KEYSTONE) and "keystone_authtoken" not in map(_role, reached):
        remarks.append(Remark.failure(f"{root} does not check tokens with Keystone; here this flavor does."))
    return Wishes(path, [Remark(each.level, f"{path}: {each.text}") for each in dict.fromkeys(remarks)], reached)


def _role(part: Part) -> str | None:
    if "pipeline" in part.entries and not part.factory:
        return "stock"
    return next((role for role, starts in _ROLES.items() if part.factory.startswith(starts)), None)


def _differences(part: Part, chosen: str) -> Iterator[Remark]:
    """Report what an application or a filter does in Glance and would not do here."""
    name, role = part.name, _role(part)
    names = [each.strip() for each in chosen.partition("+")[0].split(",")]
    if role is None:
        advice = "Take it out of the pipeline; a glance_wsgi.middleware plugin can do its work."
        yield Remark.failure(f"{name} ({part.factory or 'not defined'}) will not run. {advice}")
    elif role == "gzip":
        yield Remark.warning(f"The filter {name} will not run: answers are not compressed.")
    elif role == "open" and chosen not in flavor.OPEN_IN_GLANCE:
        yield Remark.failure(f"With {name} Glance is open to all; here this flavor requires a login.")
    elif role == "keystone_authtoken" and chosen not in flavor.OPEN_IN_GLANCE and flavor.KEYSTONE not in names:
        yield Remark.failure(f"{name} will not run, since the flavor does not name keystone.")
    elif role in ("caching", "cachemanagement") and not chosen.endswith((role, "cachemanagement")):
        yield Remark.warning(f"The filter {name} will not run unless the flavor ends in +{role}.")
    elif role == "keystone_authtoken" and (settings := sorted(part.settings.keys() - {"delay_auth_decision"})):
        yield Remark.failure(f"The paste file sets {', '.join(settings)} of {name}; move that to [{role}].")
