"""`session.members`: sharing an image with other projects."""

from functools import partial

from glance_core.errors import Forbidden, Invalid, NotFound, quoted
from glance_core.model import values
from glance_core.model.image import Image, ImageId, Visibility
from glance_core.model.member import Member, MemberStatus
from glance_core.work.call import Call, check_quota


class Members:
    """The projects with which images are shared. The owner and admins see all of them, and a member only itself."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def add(self, image_id: ImageId, member_id: str) -> Member:
        """Share the image with a project, which starts as `pending`."""
        if not values.text("The member", member_id):
            raise Invalid("The member cannot be empty.")
        self._call.access.require_writer()
        image = self._shared_image(image_id, "add_member")
        self._call.ask_vetoes("check_share", image=image, member_id=member_id)
        now = self._call.repository.now()
        member = Member(
            image_id=image.id,
            member_id=member_id,
            status=MemberStatus.PENDING,
            created_at=now,
            updated_at=now,
        )
        check_count = partial(check_quota, "members", maximum=self._call.settings.image_member_quota)
        self._call.repository.members.add(member, check_count=check_count)
        self._call.announce("image.member.create", member)
        return member

    def get(self, image_id: ImageId, member_id: str) -> Member:
        try:
            return self._member(self._shared_image(image_id, "get_member"), member_id)
        except Forbidden:
            raise _no_member(member_id) from None

    def list(self, image_id: ImageId) -> list[Member]:
        image = self._shared_image(image_id, "get_members")
        if not self._call.access.allows("get_member", self._call.access.target(image)):
            return []
        return [each for each in self._call.repository.members.find(image.id) if self._sees(image, each)]

    def update(self, image_id: ImageId, member_id: str, *, status: str) -> Member:
        """Accept or reject the image, as its member."""
        self._call.access.require_writer()
        image = self._shared_image(image_id, "get_member")
        member = self._member(image, member_id)
        self._call.access.require("modify_member", self._call.access.target(image))
        member = self._call.repository.members.set_status(member, values.choice("status", status, MemberStatus))
        self._call.announce("image.member.update", member)
        return member

    def remove(self, image_id: ImageId, member_id: str) -> None:
        self._call.access.require_writer()
        image = self._shared_image(image_id, "get_member")
        member = self._member(image, member_id)
        self._call.access.require("delete_member", self._call.access.target(image))
        self._call.repository.members.remove(member)
        self._call.announce("image.member.delete", member)

    def _shared_image(self, image_id: ImageId, action: str) -> Image:
        image = self._call.access.image(image_id)
        if image.visibility is not Visibility.SHARED:
            raise Forbidden(f"Only shared images have members, and this one is {image.visibility}.")
        self._call.access.require(action, self._call.access.target(image))
        return image

    def _member(self, image: Image, member_id: str) -> Member:
        member = self._call.repository.members.get(image.id, member_id)
        if member is None or not self._sees(image, member):
            raise _no_member(member_id)
        return member

    def _sees(self, image: Image, member: Member) -> bool:
        viewer = self._call.access.viewer
        return viewer.is_admin or viewer.owns(image) or member.member_id == viewer.project_id


def _no_member(member_id: str) -> NotFound:
    return NotFound(f"The image has no member {quoted(member_id)}.")
