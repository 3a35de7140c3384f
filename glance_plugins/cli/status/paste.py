"""The check for what a paste file adds to Glance's stock pipeline. This service builds its own, without those."""

import configparser
import re
from collections.abc import Iterator, Mapping

from oslo_config import cfg

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_core.ports.checks import Remark
from glance_core.runtime import discovery

SECTION = "paste_deploy"
_OPTS = [cfg.StrOpt("config_file"), cfg.StrOpt("flavor")]
_KINDS = ("composite", "composit", "pipeline", "filter", "app", "application", "filter-app")
_CACHE_FLAVORS = ("caching", "cachemanagement")

# The stock factories, by the start of their names, each with the section that takes its settings here.
_BUILT_IN = {
    "glance.api:": None,
    "glance.api.versions:": None,
    "glance.api.v2.router:": None,
    "glance.api.middleware.version_negotiation:": None,
    "glance.api.middleware.context:": None,
    "glance.api.middleware.cache:": None,
    "glance.api.middleware.cache_manage:": None,
    "keystonemiddleware.auth_token:": "keystone_authtoken",
    "egg:keystonemiddleware#auth_token": "keystone_authtoken",
    "osprofiler.web:": "profiler",
    "oslo_middleware.cors:": "cors",
    "oslo_middleware:HTTPProxyToWSGI": "oslo_middleware",
    "oslo_middleware.http_proxy_to_wsgi:": "oslo_middleware",
    "oslo_middleware:Healthcheck": "healthcheck",
    "oslo_middleware.healthcheck:": "healthcheck",
    "egg:Paste#urlmap": None,
    "egg:oslo.middleware#cors": "cors",
    "egg:oslo.middleware#healthcheck": "healthcheck",
    "egg:oslo.middleware#http_proxy_to_wsgi": "oslo_middleware",
}
# Settings of the stock filters whose values are also this service's defaults.
_SAME_DEFAULTS = {
    "backends": "disable_by_file",
    "disable_by_file_path": "/etc/glance/healthcheck_disable",
    "delay_auth_decision": "true",
}

Parts = Mapping[str, Mapping[str, str]]


def check_pipeline(context: PluginContext) -> Iterator[Remark]:
    options = context.options(_OPTS, SECTION)
    flavor = options.flavor or ""
    listed, _, cache = flavor.partition("+")
    installed = {"keystone", "trusted-auth", *discovery.names("glance_wsgi.authenticators")} - {"local"}
    names = {name.strip() for name in listed.split(",")}
    if flavor in ("", *_CACHE_FLAVORS):
        yield Remark.failure(
            "With this flavor Glance is open to all; here Keystone is required. Set flavor = keystone."
        )
    elif cache not in ("", *_CACHE_FLAVORS) or not names <= installed:
        there_is = ", ".join(sorted(installed))
        yield Remark.failure(f"The flavor {flavor!r} is not a list of some of {there_is}, with or without a cache.")
    elif "trusted-auth" in names and len(names) > 1:
        yield Remark.failure(f"The flavor {flavor!r} combines trusted-auth with another, which would stop start-up.")
    if (path := context.find_file(options.config_file or "glance-api-paste.ini")) is None:
        if options.config_file:
            yield Remark.warning(f"{options.config_file} is not there, so its filters were not checked.")
        return
    parts = _parts(path, context.read_text(path))
    root = f"glance-api-{flavor}" if flavor else "glance-api"
    if root not in parts:
        yield Remark.note(f"{path} has no pipeline {root}, and is not used.")
        return
    reached = {name: parts.get(name, {}) for name in _reachable(parts, root, flavor)}
    for name, part in reached.items():
        yield from _differences(name, part, flavor)
    if flavor.startswith("keystone") and not any(_checks_tokens(part) for part in reached.values()):
        yield Remark.failure("Glance's pipeline does not check tokens with Keystone; here this flavor does.")


def _factory(part: Mapping[str, str]) -> str:
    """Return the name of the factory that makes an application or a filter."""
    factory = next((value for key, value in part.items() if key == "use" or key.startswith("paste.")), "")
    # Keep only the first line: an indented line after it may hold a password.
    return factory.strip().partition("\n")[0].removeprefix("call:")


def _checks_tokens(part: Mapping[str, str]) -> bool:
    return any(_factory(part).startswith(start) for start, to in _BUILT_IN.items() if to == "keystone_authtoken")


def _differences(name: str, part: Mapping[str, str], flavor: str) -> Iterator[Remark]:
    """Report what an application or a filter does in Glance and would not do here."""
    factory = _factory(part)
    known = next((start for start in _BUILT_IN if factory.startswith(start)), None)
    if "pipeline" in part and not factory:
        return
    if factory.startswith("glance.api.middleware.gzip:"):
        yield Remark.warning(f"The filter {name} will not run: answers are not compressed.")
    elif known is None:
        yield Remark.failure(
            f"{name} ({factory or 'not defined'}) will not run. Make it a glance_wsgi.middleware plugin."
        )
    elif "UnauthenticatedContext" in factory and flavor.startswith("keystone"):
        yield Remark.failure(f"With {name} Glance is open to all; here this flavor requires Keystone.")
    elif ".cache" in factory and ("cachemanagement" if "cache_manage" in factory else "cach") not in flavor:
        yield Remark.warning(f"The filter {name} will not run unless the flavor ends in +cachemanagement.")
    elif section := _BUILT_IN[known]:
        own = [key for key, value in part.items() if _SAME_DEFAULTS.get(key) != value.lower()]
        if settings := [key for key in own if not re.match(r"use$|paste\.|oslo_config_", key)]:
            remark = Remark.failure if section == "keystone_authtoken" else Remark.warning
            yield remark(f"The paste file sets {', '.join(settings)} of {name}; move that to [{section}].")


def _reachable(parts: Parts, root: str, flavor: str) -> list[str]:
    """Return the names of the applications and filters that a request can pass through."""
    names = [root]
    for name in names:  # the loop appends to it
        part = parts.get(name, {})
        references = [
            value for key, value in part.items() if key[0] == "/" or key in ("pipeline", "filter-with", "next")
        ]
        if part.get("paste.composite_factory", "").endswith(":pipeline_factory"):
            references.append(part.get(flavor or "default", ""))
        names += [each for each in dict.fromkeys(" ".join(references).split()) if each not in names]
    return names


def _parts(path: str, text: str) -> Parts:
    """Parse a paste file into the settings of each application, filter and pipeline, by name."""
    parser = configparser.ConfigParser(interpolation=None, strict=False, default_section="")
    try:
        parser.read_string(text)
    except configparser.Error as error:
        # Not the line itself, which may hold a password.
        line = getattr(error, "lineno", None) or getattr(error, "errors", [["?"]])[0][0]
        raise ConfigError(f"{path}: line {line} is not of an INI file") from None
    sections = (section.partition(":") for section in parser.sections())
    return {name.strip(): dict(parser[f"{kind}:{name}"]) for kind, _, name in sections if kind in _KINDS and name}
