"""Reading limits from Keystone. oslo.limit would do it with the global config, and one connection per process."""

from collections.abc import Collection
from typing import Any
from urllib.parse import quote

from keystoneauth1 import adapter, exceptions, loading

from glance_core import PluginContext, get_logger
from glance_core.errors import Unavailable
from glance_plugins.quotas.options import OPTS, SECTION

LOG = get_logger(__name__)

_DEFAULTS = {"timeout": 10, "service_type": "identity", "version": "3", "connect_retries": 1}


class KeystoneLimits:
    """Reads a project's limits from Keystone for every check, so that a change holds at once.

    Nothing connects before the first check.
    """

    def __init__(self, context: PluginContext) -> None:
        self._options = context.options(OPTS, SECTION)
        if not (
            self._options.endpoint_id or self._options.endpoint_service_type or self._options.endpoint_service_name
        ):
            cause = "use_keystone_limits needs this, or endpoint_service_type, or endpoint_service_name"
            raise context.bad_option("endpoint_id", cause, SECTION)
        self._identity = _identity_client(context)
        self._scope: dict[str, str | None] = {}

    def of_project(self, project_id: str, names: Collection[str]) -> dict[str, int]:
        """Return each named limit: the project's own, or else the registered one, or else 0."""
        try:
            scope = self._scope = self._scope or self._find_scope()
            own = self._get("limits", **scope, project_id=project_id)["limits"]
            limits = {each["resource_name"]: each["resource_limit"] for each in own}
            if not limits.keys() >= set(names):
                registered = self._get("registered_limits", **scope)["registered_limits"]
                limits = {each["resource_name"]: each["default_limit"] for each in registered} | limits
        except (exceptions.ClientException, LookupError, ValueError) as error:
            LOG.error("The limits of project %s cannot be read with [%s]: %s", project_id, SECTION, error)
            raise Unavailable("The project's quotas cannot be read from Keystone now.") from error
        for name in set(names) - limits.keys():
            LOG.error("Keystone has no registered limit %s for %s, so it counts as 0.", name, scope)
        return {name: limits.get(name, 0) for name in names}

    def close(self) -> None:
        self._identity.session.session.close()

    def _find_scope(self) -> dict[str, str | None]:
        options = self._options
        if options.endpoint_id:
            endpoint = self._get(f"endpoints/{quote(options.endpoint_id, safe='')}")["endpoint"]
        else:
            service = self._only("services", type=options.endpoint_service_type, name=options.endpoint_service_name)
            endpoint = self._only(
                "endpoints",
                service_id=service["id"],
                region_id=options.endpoint_region_name,
                interface=options.endpoint_interface.removesuffix("URL"),
            )
        return {"service_id": endpoint["service_id"], "region_id": endpoint.get("region_id")}

    def _only(self, kind: str, **filters: str | None) -> Any:
        found = self._get(kind, **filters)[kind]
        if len(found) != 1:
            raise LookupError(f"{len(found)} {kind} match {filters}")
        return found[0]

    def _get(self, path: str, **filters: str | None) -> Any:
        return self._identity.get(f"/{path}", params={name: value for name, value in filters.items() if value}).json()


def _identity_client(context: PluginContext) -> adapter.Adapter:
    conf = context.conf
    transport = [*loading.get_session_conf_options(), *loading.get_adapter_conf_options(include_deprecated=False)]
    options = context.options([*transport, *loading.get_auth_common_conf_options()], SECTION)
    for name, value in _DEFAULTS.items():
        if name != "version" or not (options.min_version or options.max_version):
            conf.set_default(name, value, SECTION)
    section = options.auth_section or SECTION
    auth_type = context.options(loading.get_auth_common_conf_options(), section).auth_type
    if not auth_type:
        raise context.bad_option("auth_type", "use_keystone_limits needs it; the usual value is password", section)
    try:
        login = context.options(loading.get_auth_plugin_conf_options(auth_type), section)
        if auth_type.endswith("password"):
            for name in ("password", "user_id" if login.user_id else "username"):
                if not getattr(login, name):
                    raise context.bad_option(name, f"is required with auth_type = {auth_type}", section)
        auth = loading.load_auth_from_conf_options(conf, SECTION)
    except exceptions.MissingRequiredOptions as error:
        raise context.bad_option(error.options[0].dest, f"is required with auth_type = {auth_type}", section) from None
    except exceptions.ClientException as error:
        raise context.bad_option("auth_type", str(error), section) from None
    session = loading.load_session_from_conf_options(conf, SECTION, auth=auth)
    return loading.load_adapter_from_conf_options(conf, SECTION, session=session)
