"""Records to store, and queries to find them."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime

from glance_core import Image, Member, MemberStatus, Task, TaskStatus
from glance_core.model.query import SORT_KEYS, checked_filter, total_order
from glance_core.ports.repository import ImageQuery, Viewer

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
ADMIN = Viewer("admin", is_admin=True)


def an_image(**fields):
    return Image(**{"id": str(uuid.uuid4()), "owner": "p1", "created_at": NOON, "updated_at": NOON, **fields})


def a_task(**fields):
    usual = {"type": "import", "status": TaskStatus.PENDING, "owner": "p1", "created_at": NOON, "updated_at": NOON}
    return Task(**{"id": str(uuid.uuid4()), **usual, **fields})


def add_image(repository, **fields):
    image = an_image(**fields)
    repository.images.add(image)
    return image


def change(repository, image, **fields):
    """Return the image as it is read back."""
    repository.images.update(image.id, lambda current: replace(current, **fields))
    return repository.images.get(image.id)


def share(repository, image, project, status=MemberStatus.PENDING, check_count=lambda count: None):
    member = Member(image_id=image.id, member_id=project, status=status, created_at=NOON, updated_at=NOON)
    repository.members.add(member, check_count=check_count)
    return member


def find(repository, *filters, viewer=ADMIN, after=None, sort=(), **asked):
    usual = {"tags": (), "properties": (), "visibility": "all", "member_status": "accepted", "limit": 1000}
    query = ImageQuery(filters=list(map(checked_filter, filters)), order=total_order(sort, SORT_KEYS), **usual | asked)
    return repository.images.find(query, viewer, after=after)


def paged(fetch):
    """Return every item that `fetch(after)` leads to."""
    items = []
    while page := fetch(items[-1] if items else None):
        items += page
        assert len(items) < 1000, "the pages go round in a circle"
    return items
