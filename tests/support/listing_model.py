"""Which images a listing shows, in plain Python. The repository's SQL is tested against this."""

from glance_core import Visibility


def is_listed(viewer, image, membership, *, visibility, member_status):
    if visibility is None:
        if image.visibility is Visibility.COMMUNITY and not viewer.owns(image):
            return False
    elif visibility not in ("all", image.visibility):
        return False
    if viewer.is_admin or viewer.owns(image):
        return True
    if image.visibility is Visibility.SHARED:
        return membership is not None and member_status in ("all", membership)
    return image.visibility is not Visibility.PRIVATE
