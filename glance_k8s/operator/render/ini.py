"""Config text that oslo.config reads back exactly."""

import re
from collections.abc import Mapping

from glance_core.errors import Invalid, quoted
from glance_k8s.operator.port import SecretKey

Options = dict[str, str | int | bool | SecretKey]
Sections = dict[str, Options]

_NAME = re.compile(r"[A-Za-z0-9][-._A-Za-z0-9]{0,99}")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")
_SECRET_NAME = re.compile(r"(password|secret|token|(secret|access|encryption|store)_key|hmac_keys|connection)\Z", re.I)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:]*:[^/\s]*@")


def escape(value: str) -> str:
    """Escape each `$`, because oslo.config expands `$name`, also in the environment."""
    # `$$` would lose a backslash before it.
    return value.replace("$", r"\$")


def check_name(name: str, where: str) -> None:
    if not _NAME.fullmatch(name):
        raise Invalid(f"{where}: {quoted(name)} is not a name; use up to 100 letters, digits and - . _")


def refuse_secret(option: str, value: str, where: str) -> None:
    is_switch = value.lower() in ("", "true", "false")
    if (_SECRET_NAME.search(option) and not is_switch) or _URL_WITH_PASSWORD.search(value):
        raise Invalid(f"{where}: looks like a secret, which a ConfigMap would show; use spec.extraSecretConfig")


def text(sections: Sections) -> str:
    """Render the file, less the options that are secret."""
    lines = []
    for section, options in sorted(sections.items()):
        lines.append(f"[{section}]")
        for option, value in sorted(options.items()):
            check_name(option, f"[{section}]")
            if not isinstance(value, SecretKey):
                lines.append(f"{option} = {_written(str(value), f'[{section}] {option}')}")
        lines.append("")
    return "\n".join(lines)


def secret_variables(sections: Mapping[str, Options]) -> dict[str, SecretKey]:
    return {
        f"OS_{section}__{option}".upper(): value
        for section, options in sections.items()
        for option, value in options.items()
        if isinstance(value, SecretKey)
    }


def _written(value: str, where: str) -> str:
    if _CONTROL.search(value):
        raise Invalid(f"{where}: must be one line, with no control character; in YAML, write >- rather than |")
    # The parser strips spaces, and then one pair of quotes.
    needs_quotes = value != value.strip() or value.startswith(("'", '"'))
    return f'"{escape(value)}"' if needs_quotes else escape(value)
