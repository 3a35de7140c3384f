"""One caller's rights: policy, 403-to-404 hiding and property protections."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property

from glance_core.errors import ConfigError, Forbidden, NotFound, Unavailable, quoted
from glance_core.model.caller import Caller
from glance_core.model.image import Image, ImageId, Status, Visibility, id_of_image
from glance_core.model.redaction import without_s3_keys
from glance_core.model.visibility import Viewer, can_see
from glance_core.runtime.assembly import Assembly
from glance_core.runtime.protections import ANYONE, NOBODY, Protections

Target = Mapping[str, object]

_VISIBILITY_RULES = {Visibility.PUBLIC: "publicize_image", Visibility.COMMUNITY: "communitize_image"}
_ATTRIBUTES = {field.name: field.name for field in fields(Image) if field.name not in ("properties", "locations")}
_ATTRIBUTES |= {"image_id": "id", "project_id": "owner"}


class ImageTarget(Target):
    """An image as policy rules see it. It is a view, because a rule reads two or three of its keys."""

    def __init__(self, image: Image, caller: Caller) -> None:
        self._image, self._caller = image, caller

    def __getitem__(self, key: str) -> object:
        if key in _ATTRIBUTES:
            return getattr(self._image, _ATTRIBUTES[key])
        if key == "member_id":
            # Whoever else can see a shared image is its member, or an admin.
            is_guest = self._image.visibility is Visibility.SHARED and self._image.owner != self._caller.project_id
            return self._caller.project_id if is_guest else None
        return self._image.properties[key]

    def __iter__(self) -> Iterator[str]:
        return iter({*_ATTRIBUTES, "member_id", *self._image.properties})

    def __len__(self) -> int:
        return sum(1 for _ in self)


class AccessControl:
    """Decides what one caller may see and do. No policy rule or protection binds an `unrestricted` one."""

    def __init__(self, assembly: Assembly, caller: Caller, *, unrestricted: bool) -> None:
        self._assembly, self.caller, self._unrestricted = assembly, caller, unrestricted
        assembly.check_open()

    @cached_property
    def viewer(self) -> Viewer:
        own_scope = {"project_id": self.caller.project_id, "user_id": self.caller.user_id}
        return Viewer(self.caller.project_id, is_admin=self.allows("context_is_admin", own_scope))

    @property
    def is_service(self) -> bool:
        return "service" in {*self.caller.roles, *self.caller.service_roles}

    def decide(self, action: str, targets: Sequence[Target]) -> Sequence[bool]:
        self._assembly.check_open()
        if self._unrestricted:
            return [True] * len(targets)
        answers = self._assembly.policy.decide(self.caller, action, targets)
        # The text "false" would allow.
        if not (isinstance(answers, Sequence) and len(answers) == len(targets) and set(map(type, answers)) <= {bool}):
            raise Unavailable("The policy engine's decide must return a list with True or False for each target.")
        return answers

    def allows(self, action: str, target: Target) -> bool:
        return self.decide(action, [target])[0]

    def require(self, action: str, target: Target) -> None:
        if not self.allows(action, target):
            raise Forbidden(f"Policy rule {action} does not allow this.")

    def require_writer(self) -> None:
        self._assembly.check_open()
        if self.caller.read_only:
            raise Forbidden("This caller has read-only access.")
        if not self._assembly.hooks.are_registered:
            raise ConfigError("a hook's factory may only read from the service: the vetoes are not loaded yet")

    def require_admin(self, what: str) -> None:
        self.require_writer()
        if not self.viewer.is_admin:
            raise Forbidden(f"Only an admin may {what}.")

    def require_visibility(self, visibility: object, target: Target) -> None:
        if isinstance(visibility, Visibility) and visibility in _VISIBILITY_RULES:
            self.require(_VISIBILITY_RULES[visibility], target)

    def target(self, image: Image) -> Target:
        return ImageTarget(image, self.caller)

    def can_see(self, image: Image) -> bool:
        """Return whether the image's visibility lets the caller see it."""
        members, as_anyone = self._assembly.repository.members, Viewer(self.caller.project_id, is_admin=False)
        # First without asking the policy engine whether the caller is an admin.
        if can_see(as_anyone, image, lambda project: False):
            return True
        return can_see(self.viewer, image, lambda project: members.get(image.id, project) is not None)

    def image(self, reference: ImageId, action: str = "get_image") -> Image:
        """Fetch an image for an action. A caller who may not get it is not told that it exists."""
        self._assembly.check_open()
        image = self._assembly.repository.images.get(image_id := id_of_image(reference))
        if image is not None and self.can_see(image):
            target = self.target(image)
            if self.allows(action, target):
                return image
            if action != "get_image" and self.allows("get_image", target):
                raise Forbidden(f"Policy rule {action} does not allow this.")
        raise NotFound(f"No image found with ID {quoted(image_id)}.")

    def image_to_change(self, image_id: ImageId, action: str) -> Image:
        """Fetch an image in order to change it. However loose the policy, only its owner and admins may."""
        self.require_writer()
        image = self.image(image_id, action)
        if not (self.viewer.owns(image) or self.viewer.is_admin):
            raise Forbidden("Only the image's owner or an admin may change it.")
        return image

    def may_use_property(self, name: str, operation: str) -> bool:
        protections = self._assembly.protections
        if protections is None or self._unrestricted:
            return True
        return all(self._is_among(each, protections) for each in protections.grantees(name, operation))

    def may_displace_property(self, holder: str, name: str) -> bool:
        """Return whether a protected name wins over a stored one that the database takes for the same."""
        protections = self._assembly.protections
        is_outranked = protections is not None and protections.rank(name) < protections.rank(holder)
        return is_outranked and self.may_use_property(holder, "delete")

    def _is_among(self, grantees: frozenset[str], protections: Protections) -> bool:
        if NOBODY in grantees or ANYONE in grantees:
            return NOBODY not in grantees
        if protections.names_policies:
            return any(self.allows(rule, {}) for rule in grantees)
        return not grantees.isdisjoint({*self.caller.roles, *self.caller.service_roles})

    def shown(self, images: Sequence[Image]) -> list[Image]:
        """Return the images as this caller may see them."""
        hidden: set[str] = set()
        if self._assembly.protections is not None:
            names = {name for image in images for name in image.properties}
            hidden = {name for name in names if not self.may_use_property(name, "read")}
        return [self._shown(image, hidden) for image in images]

    def _shown(self, image: Image, hidden: set[str]) -> Image:
        if hidden:
            image = replace(image, properties={k: v for k, v in image.properties.items() if k not in hidden})
        withheld = image.status is Status.DEACTIVATED and not self.viewer.is_admin
        locations = () if withheld else self._assembly.stores.ranked(image.locations)
        for each in locations:
            if "@" in each.url:
                return replace(image, locations=tuple(replace(it, url=without_s3_keys(it.url)) for it in locations))
        return image if locations == image.locations else replace(image, locations=locations)
