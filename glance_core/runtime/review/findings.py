"""Going through a config for what nothing reads, and what may not be read as it was meant. No value is shown."""

import os
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from glance_core.errors import ConfigError
from glance_core.log import get_logger
from glance_core.runtime import local
from glance_core.runtime.context import PluginContext, config_of
from glance_core.runtime.review import harmless
from glance_core.runtime.review.known import Declared, Known, plugins_without_lists
from glance_core.runtime.review.stores import StoreSections, is_store_option
from glance_core.runtime.store_config import SHARED_SECTION, StoreConfig
from glance_core.runtime.typed import values

LOG = get_logger(__name__)
MOST_FINDINGS = 100
_STARTS_AN_OPTION = re.compile(r"\n(\w+)\s*=")


class Setting(NamedTuple):
    """An option in one file or variable, with each value that it is given there."""

    source: str
    section: str  # in lower case
    name: str
    values: list[str]


class Review:
    """`is_running` says that the plugins have been made, and so have registered the options that they read."""

    def __init__(self, context: PluginContext, *, is_running: bool) -> None:
        self._config, self._is_running = config_of(context), is_running
        try:
            stores = StoreConfig.read(context).stores
        except ConfigError:  # opening or checking the stores reports it
            stores = []
        self._known, self._has_stores = Known(self._config), bool(stores)
        self._stores = StoreSections(self._config, self._known, stores, are_open=is_running)

    def settings(self) -> Iterator[Setting]:
        for file in self._config.files:
            for section, names in file.by_section().items():
                yield from (Setting(str(file.path), section, name, given) for name, given in names.items())
        for variable, value in sorted(os.environ.items()):
            # The variables of other services have the same form.
            if (parts := re.fullmatch(r"os_(\w+?)__(\w+)", variable.lower())) and self._is_section(parts[1]):
                yield Setting(f"environment variable {variable}", parts[1], parts[2], [value])

    def declared(self, setting: Setting) -> Declared | None:
        """Return the option that reads a setting."""
        found = self._stores.find(setting.section, setting.name)
        if found or (setting.section == SHARED_SECTION and self._has_stores):
            return found
        return self._known.find(setting.section, setting.name)

    def findings(self) -> Iterator[tuple[str, str]]:
        """Yield each finding's source, and a sentence."""
        strays: dict[tuple[str, str], list[str]] = {}  # the names in each unknown section
        count = 0
        for setting in self.settings():
            source, section, name, given = setting
            shown = f"{_shown_section(section)} {_shown_name(name)}"
            for hidden in _STARTS_AN_OPTION.findall("".join(given)):
                if self.declared(setting._replace(name=hidden)):
                    yield source, f"{_shown_section(section)} {hidden} is indented, so it is read as more of {name}."
            if harmless.is_missed(section, name):
                if given[-1] not in ("", "0"):
                    yield source, f"{shown} has no effect in this service."
            elif harmless.is_harmless(section, name) or self._stores.is_spare(section, name, given[-1]):
                continue
            elif local.overrides(self._config, section, name):
                continue  # opening the folder has named it
            elif found := self.declared(setting):
                if len(set(given)) > 1 and not found.opt.multi:
                    yield source, f"{shown} is given {len(given)} times, and only the last counts."
                if doubt := values.doubt(found.opt, given[-1]):
                    yield source, f"{shown} {doubt}."
            elif self._stores.cannot_judge(section, name) or (
                not self._has_stores and (is_store_option(name) or self._known.find(SHARED_SECTION, name))
            ):
                continue
            elif not self._is_section(section):
                strays.setdefault((source, section), []).append(name)
            elif (count := count + 1) <= MOST_FINDINGS:  # the search for near names is slow
                yield source, f"{shown} is ignored: nothing reads it{self._hedge()}.{self._advice(section, name)}"
        for (source, section), names in strays.items():
            if (count := count + 1) <= MOST_FINDINGS:
                listed = ", ".join(map(_shown_name, names[:10])) + (", ..." if names[10:] else "")
                what = f"{_shown_section(section)} is ignored, with {listed}: nothing reads that section{self._hedge()}"
                yield source, f"{what}.{self._advice_on_section(section, names)}"
        if count > MOST_FINDINGS:
            yield "the config", f"{count - MOST_FINDINGS} more options and sections are ignored."

    def _is_section(self, section: str) -> bool:
        return section in {"default", *self._stores.names, *harmless.SECTIONS} or section in self._known.everything()

    def _advice(self, section: str, name: str) -> str:
        everything, plain = self._known.everything(), re.sub(r"[-\s.]+", "_", name.lower())
        here = {*everything.get(section, ()), *self._stores.options(section)} - {name}
        homes = self._homes(plain)
        if plain not in here and homes:
            return f" It belongs in {' or '.join(map(_shown_section, homes[:3]))}."
        if near := _nearest(plain, here):
            return f" Did you mean {near}?"
        elsewhere = (each for names in everything.values() for each in names if each != name)
        if (near := _nearest(plain, elsewhere, 0.85)) and (homes := self._homes(near)):
            return f" Did you mean {near}, in {_shown_section(homes[0])}?"
        return ""

    def _advice_on_section(self, section: str, names: list[str]) -> str:
        near = _nearest(section, {*self._known.everything(), *self._stores.names, *harmless.SECTIONS})
        if any(map(is_store_option, names)):
            return f" No store in enabled_backends has that id.{f' Did you mean [{near}]?' if near else ''}"
        near = near or next(iter(self._homes(names[0])), None)
        return f" Did you mean {_shown_section(near)}?" if near else ""

    def _homes(self, name: str) -> list[str]:
        """Return the sections in which an option of this name is read."""
        of_stores = [each for each in sorted(self._stores.names - {SHARED_SECTION}) if self._stores.find(each, name)]
        found = (names[name] for names in self._known.everything().values() if name in names)
        return of_stores or sorted({each.section.lower() for each in found} - {SHARED_SECTION})

    def _hedge(self) -> str:
        silent = [] if self._is_running else plugins_without_lists("glance_core.", "glance_wsgi.")
        return f", unless it is read by a plugin that lists no options ({', '.join(silent)})" if silent else ""


def log_findings(context: PluginContext) -> None:
    """Log the findings, once for a service. Pass it to `context.shared`."""
    for source, text in Review(context, is_running=True).findings():
        LOG.warning("%s: %s", source, text)


def _nearest(name: str, candidates: Iterable[str], cutoff: float = 0.7) -> str | None:
    return next(iter(get_close_matches(name[:100], sorted(candidates), 1, cutoff)), None)


def _shown_section(section: str) -> str:
    return f"[{'DEFAULT' if section == 'default' else _shown(section)}]"


def _shown_name(name: str) -> str:
    """Return an option's name. In a line that lacks its =, or is the rest of a wrapped one, that may be a secret."""
    if not (plain := re.match(r"[\w.-]+(?=\s|$)", name)):
        return "a line that starts with no option's name"
    return _shown(plain[0]) + ("" if plain[0] == name else " ...")


def _shown(name: str) -> str:
    return ascii(name[:100])[1:-1]  # so that a letter which only looks right stands out
