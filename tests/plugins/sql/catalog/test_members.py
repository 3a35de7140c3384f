from dataclasses import replace

import pytest

from glance_core import MemberStatus, Status
from glance_core.errors import Conflict, LimitExceeded, NotFound
from tests.plugins.sql.records import add_image, change, share


def test_members_belong_to_one_image_and_come_in_order_of_addition(repository):
    image, other = add_image(repository), add_image(repository)
    members = [share(repository, image, project) for project in ("p3", "p2")]

    assert repository.members.find(image.id) == members
    assert repository.members.get(image.id, "p2") == members[1]
    assert repository.members.get(other.id, "p2") is None
    assert repository.images.get(image.id) == image


def test_a_status_changes_for_one_member(repository):
    image = add_image(repository)
    first, second = share(repository, image, "p2"), share(repository, image, "p3")

    accepted = repository.members.set_status(first, MemberStatus.ACCEPTED)

    assert accepted == replace(first, status=MemberStatus.ACCEPTED, updated_at=accepted.updated_at)
    assert repository.members.find(image.id) == [accepted, second]
    assert repository.members.set_status(accepted, MemberStatus.ACCEPTED).status is MemberStatus.ACCEPTED


def test_a_second_addition_conflicts(repository):
    image = add_image(repository)
    share(repository, image, "p2")

    with pytest.raises(Conflict):
        share(repository, image, "p2")


def test_a_member_can_come_and_go_within_a_second_and_starts_afresh(repository):
    image = add_image(repository)
    for _ in range(4):
        member = share(repository, image, "p2")
        assert repository.members.find(image.id) == [member]
        repository.members.remove(repository.members.set_status(member, MemberStatus.ACCEPTED))
    share(repository, image, "p2")

    assert change(repository, image, status=Status.DELETED) is None


def test_an_ended_membership_is_not_found(repository):
    image = add_image(repository)
    member = share(repository, image, "p2")
    repository.members.remove(member)

    assert repository.members.get(image.id, "p2") is None
    with pytest.raises(NotFound):
        repository.members.remove(member)
    with pytest.raises(NotFound):
        repository.members.set_status(member, MemberStatus.ACCEPTED)


def test_a_deleted_image_takes_no_member(repository):
    image = add_image(repository)
    change(repository, image, status=Status.DELETED)

    with pytest.raises(NotFound):
        share(repository, image, "p2")


def test_the_count_is_of_present_members_and_can_refuse(repository):
    image = add_image(repository)
    kept = share(repository, image, "p2")
    repository.members.remove(share(repository, image, "p3"))

    def refuse(count):
        raise LimitExceeded(f"{count} members")

    with pytest.raises(LimitExceeded, match="2 members"):
        share(repository, image, "p4", check_count=refuse)
    assert repository.members.find(image.id) == [kept]
