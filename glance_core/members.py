"""Sharing an image with other projects."""

from functools import partial

from glance_core.errors import Forbidden, Invalid, NotFound
from glance_core.model import values
from glance_core.model.image import Image, Visibility
from glance_core.model.member import Member, MemberStatus
from glance_core.work.call import Service, check_quota


class Members(Service):
    """The owner and admins see all of an image's members. A member sees only itself."""

    def add(self, image_id: str, member_id: str) -> Member:
        """Share the image with a project, which starts as `pending`."""
        if not values.text("The member", member_id):
            raise Invalid("The member cannot be empty.")
        self._access.require_writer()
        image = self._shared_image(image_id, "add_member")
        now = self._parts.repository.now()
        member = Member(
            image_id=image.id,
            member_id=member_id,
            status=MemberStatus.PENDING,
            created_at=now,
            updated_at=now,
        )
        check_count = partial(check_quota, "members", maximum=self._parts.settings.member_quota)
        self._parts.repository.members.add(member, check_count=check_count)
        self._announce("image.member.create", member)
        return member

    def get(self, image_id: str, member_id: str) -> Member:
        try:
            return self._member(self._shared_image(image_id, "get_member"), member_id)
        except Forbidden:
            raise _no_member(member_id) from None

    def list(self, image_id: str) -> list[Member]:
        image = self._shared_image(image_id, "get_members")
        if not self._access.allows("get_member", self._access.target(image)):
            return []
        return [each for each in self._parts.repository.members.find(image.id) if self._sees(image, each)]

    def update(self, image_id: str, member_id: str, *, status: str) -> Member:
        """Accept or reject the image, as its member."""
        self._access.require_writer()
        image = self._shared_image(image_id, "get_member")
        member = self._member(image, member_id)
        self._access.require("modify_member", self._access.target(image))
        member = self._parts.repository.members.set_status(member, values.choice("status", status, MemberStatus))
        self._announce("image.member.update", member)
        return member

    def remove(self, image_id: str, member_id: str) -> None:
        self._access.require_writer()
        image = self._shared_image(image_id, "get_member")
        member = self._member(image, member_id)
        self._access.require("delete_member", self._access.target(image))
        self._parts.repository.members.remove(member)
        self._announce("image.member.delete", member)

    def _shared_image(self, image_id: str, action: str) -> Image:
        image = self._access.image(image_id)
        if image.visibility is not Visibility.SHARED:
            raise Forbidden(f"Only shared images have members, and this one is {image.visibility}.")
        self._access.require(action, self._access.target(image))
        return image

    def _member(self, image: Image, member_id: str) -> Member:
        member = self._parts.repository.members.get(image.id, member_id)
        if member is None or not self._sees(image, member):
            raise _no_member(member_id)
        return member

    def _sees(self, image: Image, member: Member) -> bool:
        viewer = self._access.viewer
        return viewer.is_admin or viewer.owns(image) or member.member_id == viewer.project_id


def _no_member(member_id: str) -> NotFound:
    return NotFound(f"The image has no member {values.quoted(member_id)}.")
