"""Random callers do random things, and the service must answer each as the model does."""

import random
import uuid
from collections import defaultdict
from functools import partial

from glance_core import Caller
from glance_core.errors import GlanceError, NotFound
from tests.core.work.access_model import Model

STEPS = 600
PROJECTS = ("p1", "p2", "p3")
VISIBILITIES = ("public", "community", "private", "shared", "shared", "shared")
MEMBER_STATUSES = ("pending", "accepted", "rejected")

ADMIN = Caller(project_id="p0", roles={"admin", "member", "reader"})
MEMBERS = [Caller(project_id=project, roles={"member", "reader"}) for project in PROJECTS]
CALLERS = [
    *MEMBERS * 3,
    ADMIN,
    *(Caller(project_id=project, roles={"reader"}) for project in PROJECTS),
    Caller(project_id="p1", roles=()),
    Caller(project_id="p2", roles=()),
    Caller(project_id="p1", roles={"member", "reader"}, read_only=True),
    Caller(project_id="p0", roles=ADMIN.roles, read_only=True),
    Caller(project_id="stranger", roles={"member", "reader"}),
]
# For each operation: how often it is chosen, and the values that each argument after the image may take.
OPERATIONS = {
    "create": (3, PROJECTS, VISIBILITIES),
    "get": (2,),
    "list": (3, (None, None, "all", *VISIBILITIES), ("all", *MEMBER_STATUSES)),
    "edit": (1, ("a", "b"), (False, False, True)),
    "give_away": (2, PROJECTS),
    "set_visibility": (2, VISIBILITIES),
    "add_tag": (2, ("x", "y")),
    "remove_tag": (2, ("x", "y")),
    "upload": (2, (b"first", b"second")),
    "download": (3,),
    "deactivate": (2,),
    "reactivate": (2,),
    "delete": (1,),
    "list_members": (2,),
    "add_member": (5, PROJECTS),
    "answer_share": (6, PROJECTS, MEMBER_STATUSES),
    "remove_member": (2, PROJECTS),
}
READS = ("get", "list", "download", "list_members")


class Library:
    """The model's operations, done through the service."""

    def __init__(self, session):
        images, members = self.images, self.members = session.images, session.members
        self.add_tag, self.remove_tag, self.upload = images.add_tag, images.remove_tag, images.upload
        self.deactivate, self.reactivate, self.delete = images.deactivate, images.reactivate, images.delete
        self.add_member, self.remove_member = members.add, members.remove

    def create(self, image, owner, visibility):
        self.images.create(id=image, owner=owner, visibility=visibility, disk_format="raw", container_format="bare")

    def get(self, image):
        shown = self.images.get(image)
        return shown.owner, shown.visibility, shown.status, shown.name, shown.protected, shown.tags

    def list(self, visibility, member_status):
        page = partial(self.images.page, visibility=visibility, member_status=member_status, limit=4)
        pages = [page()]
        while pages[-1].next_marker:
            pages.append(page(marker=pages[-1].next_marker))
        listed = [image.id for each in pages for image in each]
        assert len(listed) == len(set(listed))
        return set(listed)

    def edit(self, image, name, protected):
        self.images.update(image, name=name, protected=protected)

    def give_away(self, image, owner):
        self.images.update(image, owner=owner)

    def set_visibility(self, image, visibility):
        self.images.update(image, visibility=visibility)

    def download(self, image):
        with self.images.download(image) as data:
            return data.read()

    def list_members(self, image):
        return {member.member_id: member.status for member in self.members.list(image)}

    def answer_share(self, image, project, status):
        self.members.update(image, project, status=status)


def outcome(actor, operation, *arguments):
    try:
        result = getattr(actor, operation)(*arguments)
    except GlanceError as error:
        return type(error)
    return result if operation in READS else None


def random_step(rng, records, used_ids):
    (operation,) = rng.choices(list(OPERATIONS), [weight for weight, *_ in OPERATIONS.values()])
    operation = operation if records else "create"
    arguments = [rng.choice(values) for values in OPERATIONS[operation][1:]]
    if operation == "create":
        used_ids.append(str(uuid.UUID(int=rng.getrandbits(128))))
        arguments.insert(0, used_ids[-1])
    elif operation != "list":
        # Mostly the newest few, so that each gets a long history; sometimes one that is old or gone.
        arguments.insert(0, rng.choice(list(records)[-5:] if rng.random() < 0.9 else used_ids))
    record = records.get(arguments[0])
    if record is None or rng.random() < 0.55:
        return rng.choice(CALLERS), operation, arguments
    # Chance alone would seldom make a request that succeeds.
    present = {"remove_tag": record.tags, "remove_member": record.members, "answer_share": record.members}
    if present.get(operation):
        arguments[1] = rng.choice(sorted(present[operation]))
    project = arguments[1] if operation == "answer_share" else record.owner
    return rng.choice([ADMIN, MEMBERS[PROJECTS.index(project)]]), operation, arguments


def check_list_and_show_agree(session, used_ids):
    shown = {}
    for image_id in used_ids:
        if outcome(Library(session), "get", image_id) is not NotFound:
            shown[image_id] = session.images.get(image_id)
    listed = session.images.list(visibility="all", member_status="all") if session.caller.roles else []
    assert {image.id: image for image in listed} == shown


def test_nobody_sees_or_changes_more_or_less_than_the_model_allows(make_glance, new_database):
    url = new_database()
    glance, rng = make_glance(database=url), random.Random(url.partition(":")[0])  # another walk on each
    records, used_ids, was_refused = {}, [], defaultdict(set)

    def check(caller, operation, *arguments):
        expected = outcome(Model(records, caller), operation, *arguments)
        actual = outcome(Library(glance.acting_as(caller)), operation, *arguments)
        assert actual == expected, (caller.project_id, set(caller.roles), caller.read_only, operation, arguments)
        return expected

    for _ in range(STEPS):
        caller, operation, arguments = random_step(rng, records, used_ids)
        was_refused[operation].add(isinstance(check(caller, operation, *arguments), type))
        if operation in ("add_member", "answer_share", "remove_member"):
            check(ADMIN, "list_members", arguments[0])
            check(MEMBERS[PROJECTS.index(arguments[1])], "list", "shared", "all")
        elif operation not in READS:
            check(ADMIN, "get", arguments[0])

    for caller in dict.fromkeys(CALLERS):
        check(caller, "list", "all", "all")
        check_list_and_show_agree(glance.acting_as(caller), list(records))
    assert was_refused == {operation: {True, False} for operation in OPERATIONS}, "the walk missed a case"
