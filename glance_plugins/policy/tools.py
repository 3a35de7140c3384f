"""The enforcer that the oslopolicy-* commands ask for with `--namespace glance`."""

from oslo_config import cfg
from oslo_policy import policy

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_plugins.policy.defaults import default_rules
from glance_plugins.policy.overrides import OPTS, SECTION, Overrides


def enforcer() -> policy.Enforcer:
    """Build an enforcer from the command's --config-file and --config-dir, or else from the service's config.

    Those commands keep their arguments in the global config, which is why it appears here.
    """
    given = [*getattr(cfg.CONF, "config_file", ()), *(getattr(cfg.CONF, "config_dir", None) or ())]
    try:
        context = PluginContext.from_config(*given)
        defaults, overrides = default_rules(context), Overrides(context)
        overrides.read(overrides.stamps())  # refuse what the service would refuse
    except ConfigError as error:
        raise SystemExit(str(error)) from None
    if path := context.find_file(overrides.options.policy_file):
        # oslopolicy-validator opens the file again, by the name in the global config.
        cfg.CONF.register_opts(OPTS, SECTION)
        cfg.CONF.set_override("policy_file", path.replace("$", "$$"), SECTION)
    rules = policy.Enforcer(context.conf)
    rules.suppress_deprecation_warnings = True
    rules.register_defaults(defaults)
    return rules
