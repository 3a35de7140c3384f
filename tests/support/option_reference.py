"""Prints docs/options.md."""

from collections import defaultdict
from importlib import metadata

NAMESPACES = ("glance_core", "glance_plugins", "glance_wsgi")
HEAD = """\
# Options

`make reference` writes this page, and `etc/glance-api.conf.sample`, from the code. A store's options are listed under
`[backend_defaults]`; they can also stand in the store's own section, or in `[glance_store]` for a single store. See
[configuration](configuration.md#values) for how to write lists and sizes.

These sections belong to libraries. `oslo-config-generator --namespace NAME` prints their options.

| Section | Namespace |
|---|---|
| `[database]` | `oslo.db` |
| `[oslo_policy]` | `oslo.policy` |
| logging, in `[DEFAULT]` | `oslo.log` |
| `[keystone_authtoken]` | `keystonemiddleware.auth_token` |
| `[cors]`, `[healthcheck]`, `[oslo_middleware]` | `oslo.middleware` |
| `transport_url`, `[oslo_messaging_*]` | `oslo.messaging` |
| `[key_manager]`, `[barbican]` | `castellan.config` |
| `[profiler]` | `osprofiler` |
"""


def own_options():
    sections = defaultdict(dict)
    for namespace in NAMESPACES:
        for section, opts in metadata.entry_points(group="oslo.config.opts")[namespace].load()():
            sections[section] |= {opt.dest: opt for opt in opts}
    return dict(sorted(sections.items()))


def shown_default(opt):
    if isinstance(opt.default, list):
        items = ",".join(map(str, opt.default))
        return f"[{items}]" if getattr(opt.type, "bounds", False) else items
    return (
        str(opt.default).lower()
        if isinstance(opt.default, bool)
        else str(opt.default or "")
        if opt.default != 0
        else "0"
    )


def page():
    lines = [HEAD]
    for section, opts in own_options().items():
        lines += [f"## [{section}]", "", "| Option | Default | Meaning |", "|---|---|---|"]
        for name, opt in sorted(opts.items()):
            default, choices = shown_default(opt), getattr(opt.type, "choices", None)
            meaning = opt.help + (f" One of {', '.join(choices)}." if choices else "")
            lines.append(f"| `{name}` | {f'`{default}`' if default else ''} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
