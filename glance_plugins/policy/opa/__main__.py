"""Print the Rego that decides as the default rules do."""

from importlib import resources

print(resources.files("glance_plugins.policy.opa").joinpath("glance.rego").read_text(encoding="utf-8"), end="")
