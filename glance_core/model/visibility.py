"""Who can see an image, before policy has its say."""

from collections.abc import Callable
from dataclasses import dataclass

from glance_core.model.image import Image, Visibility


@dataclass(frozen=True)
class Viewer:
    project_id: str | None
    is_admin: bool

    def owns(self, image: Image) -> bool:
        return bool(image.owner) and image.owner == self.project_id


def can_see(viewer: Viewer, image: Image, is_member: Callable[[str], bool]) -> bool:
    """Return whether the viewer can get the image by its id. `is_member` is asked only when nothing else decides.

    An image with no owner is nobody's, where Glance takes it for everybody's.
    """
    if viewer.is_admin or viewer.owns(image):
        return True
    if image.visibility is Visibility.SHARED:
        return viewer.project_id is not None and is_member(viewer.project_id)
    return image.visibility is not Visibility.PRIVATE
