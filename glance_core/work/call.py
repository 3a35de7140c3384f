"""`Call`: one caller's use of the service. Every use case takes one as its first argument."""

from collections.abc import Callable
from dataclasses import replace

from glance_core.errors import LimitExceeded
from glance_core.model import values
from glance_core.model.caller import Caller
from glance_core.model.image import Image
from glance_core.ports import Event
from glance_core.ports.repository import NO_TERMS, Terms
from glance_core.runtime.assembly import Assembly
from glance_core.work.access import AccessControl


class Call:
    """A caller, its rights, and the service's parts. The parts that most use cases need have short names."""

    def __init__(
        self, assembly: Assembly, caller: Caller, *, unrestricted: bool, while_waiting: Callable[[], None] | None = None
    ) -> None:
        self.assembly, self.caller, self.while_waiting = assembly, caller, while_waiting
        self.access = AccessControl(assembly, caller, unrestricted=unrestricted)
        self.settings, self.repository, self.leases = assembly.settings, assembly.repository, assembly.leases
        self.stores, self.staging, self.hooks = assembly.stores, assembly.staging, assembly.hooks

    def announce(self, name: str, subject: object, *, error: str | None = None, **details: object) -> None:
        """Tell the hooks of something that has happened."""
        event = Event(name=name, caller=self.caller, subject=subject, details=details, error=error)
        self.hooks.tell("on_event", event=event)

    def allows(self, action: str, image: Image) -> bool:
        return self.access.allows(action, self.access.target(image))

    def ask_vetoes(self, hook: str, **arguments: object) -> None:
        """Call a `check_` hook, which raises if a plugin refuses."""
        self.hooks.ask(hook, caller=self.caller, usage=self.repository.images.usage, **arguments)

    def change(self, image: Image, change: Callable[[Image], Image], terms: Terms = NO_TERMS) -> Image:
        """Apply a pure function to the image's present record, and announce the result."""
        changed = self.repository.images.update(image.id, change, None, replace(terms, actor=self))
        self.announce("image.update", changed)
        return changed

    def shown(self, image: Image) -> Image:
        """Return the image as this caller may see it."""
        return self.access.shown([image])[0]

    def page_size(self, limit: int | None) -> int:
        asked = self.settings.limit_param_default if limit is None else values.count("limit", limit)
        return min(asked, self.settings.api_limit_max)


def check_quota(what: str, attempted: int, maximum: int) -> None:
    """Refuse more tags, properties, members or locations than an image may have. A negative maximum is none."""
    if 0 <= maximum < attempted:
        raise LimitExceeded(f"Too many image {what}. Attempted: {attempted}, Maximum: {maximum}")
