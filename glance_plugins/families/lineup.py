"""A family's builds inside a transaction, and the moves that change them. `promotion.py` decides which to make."""

import time
from collections.abc import Iterable
from dataclasses import replace

from glance_core import Image, MemberStatus, Status, Visibility
from glance_core.errors import Conflict, Forbidden, quoted
from glance_plugins.families import history, records
from glance_plugins.families.model import BuildState
from glance_plugins.families.records import BuildRecord, FamilyRecord
from glance_plugins.families.tables import families
from glance_plugins.sql import Transaction, equals

VISIBILITY_RULES = {Visibility.PUBLIC: "publicize_image", Visibility.COMMUNITY: "communitize_image"}


class Lineup:
    """The project's images of the family's name, beside what the family has recorded of them."""

    def __init__(self, transaction: Transaction, family: FamilyRecord) -> None:
        self.transaction, self.family = transaction, family
        self.images = {each.id: each for each in transaction.namesakes(family.owner, family.name)}
        self.builds = records.read_builds(transaction.connection, family)
        if strangers := self.images.keys() - self.builds.keys():
            self.builds = records.read_builds(transaction.connection, family, also=strangers)
        self._saved = {image_id: replace(build) for image_id, build in self.builds.items()}

    def is_active(self, image_id: str | None) -> bool:
        return image_id in self.images and self.images[image_id].status is Status.ACTIVE

    def count_in(self, build: BuildRecord) -> None:
        """Give a build that has its data the next number."""
        build.number, build.idle_since = _after(each.number for each in self.builds.values()), time.time()

    def give_turn(self, build: BuildRecord) -> None:
        build.last_turn = _after(each.last_turn for each in self.builds.values())

    def check_visibility(self, image: Image, visibility: Visibility, *, has_rights: bool = True) -> None:
        """Raise unless the caller may make the image current with this visibility. Without `has_rights` none count."""
        rule = VISIBILITY_RULES.get(visibility)
        is_wider = image.visibility not in (visibility, Visibility.PUBLIC)
        if rule and is_wider and not (has_rights and self.transaction.allows(rule, image)):
            raise Forbidden(f"The family is {visibility}, and policy rule {rule} does not allow its build to be so.")
        check_no_public_twin(self.transaction, self.family, visibility)

    def step_down(self, state: BuildState) -> None:
        """End the current build's turn."""
        if build := self.builds.get(self.family.current_id or ""):
            build.state, build.idle_since = build.state and state, time.time()
        self.family.current_id = None

    def make_current(self, build: BuildRecord, visibility: Visibility, members: dict[str, str] | None) -> None:
        """Show a build that is held. It gets `members`, and keeps its own only if it was never current."""
        transaction, image = self.transaction, self.images[build.image_id]
        if image.os_hidden or image.visibility is not visibility:
            self.images[image.id] = transaction.update(image.id, os_hidden=False, visibility=visibility)
        if members is not None:
            own = transaction.members(image.id) if build.last_turn is None else {}
            transaction.set_members(image.id, own | {name: MemberStatus(status) for name, status in members.items()})
        self.give_turn(build)
        build.state = BuildState.CURRENT
        self.family.current_id, self.family.visibility, self.family.members = image.id, str(visibility), {}

    def note(self, action: str, reason: str, image_id: str | None, previous_id: str | None = None) -> None:
        history.note(self.transaction, self.family, action, reason, image_id, previous_id)

    def save(self) -> None:
        """Hide every build but the current one, and write what has changed."""
        for image in self.images.values():
            if not image.os_hidden and image.id != self.family.current_id:
                self.images[image.id] = self.transaction.update(image.id, os_hidden=True)
        for image_id, build in self.builds.items():
            if build != self._saved.get(image_id):
                records.save_build(self.transaction.connection, self.family, build, is_new=image_id not in self._saved)
        records.save(self.transaction.connection, self.family)


def check_no_public_twin(transaction: Transaction, family: FamilyRecord, visibility: str | None) -> None:
    """Refuse to make a family public while another project has a public one of its name."""
    if visibility == Visibility.PUBLIC != family.visibility:
        public = records.find(
            transaction.connection, equals(families.c.name, family.name), families.c.visibility == "public"
        )
        for other in (each for each in public if each.name == family.name and each.owner != family.owner):
            raise Conflict(f"Project {quoted(other.owner)} has a public family of this name already.")


def _after(numbers: Iterable[int | None]) -> int:
    return max((each or 0 for each in numbers), default=0) + 1
