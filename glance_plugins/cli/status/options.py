"""The check of the options: what start-up would log about them, and the values that are not valid."""

from collections.abc import Iterator

from oslo_config import cfg

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_core.ports.checks import Remark
from glance_core.runtime.review import harmless
from glance_core.runtime.review.findings import Review


def check_options(context: PluginContext) -> Iterator[Remark]:
    review = Review(context, is_running=False)
    yield from map(Remark.warning, dict.fromkeys(text for _, text in review.findings()))
    settings = {(each.section, each.name): each for each in review.settings()}
    for place, setting in settings.items():
        if harmless.is_harmless(*place) or not (found := review.declared(setting)):
            continue
        try:
            context.options([found.opt], "DEFAULT" if found.section.upper() == "DEFAULT" else found.section)
        except cfg.DuplicateOptError:
            continue  # two libraries declare it, and the other's has been read
        except ConfigError as error:
            # What a $ refers to may be declared only in a server.
            yield (Remark.warning if "$" in str(error) else Remark.failure)(str(error))
