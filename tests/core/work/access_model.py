"""Who may do what under the default policy, written without the project's code.

`Model` has a method for each operation. It returns what the caller gets, or raises the error that is due.
"""

from dataclasses import dataclass, field

from glance_core.errors import Conflict, DataNotFound, Forbidden, InvalidTransition, NotFound


@dataclass
class Record:
    owner: str
    visibility: str
    status: str = "queued"
    name: str | None = None
    protected: bool = False
    tags: set[str] = field(default_factory=set)
    members: dict[str, str] = field(default_factory=dict)
    data: bytes | None = None


def require(condition, error=Forbidden):
    if not condition:
        raise error()


class Model:
    def __init__(self, records, caller):
        self.records, self.project = records, caller.project_id
        self.is_admin = "admin" in caller.roles
        self.has_reader_role, self.has_member_role = "reader" in caller.roles, "member" in caller.roles
        self.read_only = caller.read_only

    def create(self, image, owner, visibility):
        require(not self.read_only)
        require(self.is_admin or (self.has_member_role and owner == self.project and visibility != "public"))
        self.records[image] = Record(owner, visibility)

    def get(self, image):
        record = self._seen(image)
        return record.owner, record.visibility, record.status, record.name, record.protected, record.tags

    def list(self, visibility, member_status):
        require(self.is_admin or self.has_reader_role)
        return {image for image, record in self.records.items() if self._lists(record, visibility, member_status)}

    def edit(self, image, name, protected):
        record = self._changeable(image)
        record.name, record.protected = name, protected

    def give_away(self, image, owner):
        record = self._changeable(image)
        require(self.is_admin)
        record.owner = owner

    def set_visibility(self, image, visibility):
        record = self._changeable(image)
        require(self.is_admin or visibility != "public")
        record.visibility = visibility

    def add_tag(self, image, tag):
        self._changeable(image).tags.add(tag)

    def remove_tag(self, image, tag):
        record = self._changeable(image)
        require(tag in record.tags, NotFound)
        record.tags.remove(tag)

    def upload(self, image, data):
        record = self._changeable(image)
        require(record.status == "queued", InvalidTransition)
        record.status, record.data = "active", data

    def download(self, image):
        record = self._seen(image)
        require(self.is_admin or (self.has_member_role and record.status != "deactivated"))
        require(record.data, DataNotFound)
        return record.data

    def deactivate(self, image):
        self._set_status(image, "deactivated")

    def reactivate(self, image):
        self._set_status(image, "active")

    def delete(self, image):
        require(not self._changeable(image).protected)
        del self.records[image]

    def list_members(self, image):
        record = self._seen(image)
        require(record.visibility == "shared")
        sees_all = self.is_admin or record.owner == self.project
        return {project: status for project, status in record.members.items() if sees_all or project == self.project}

    def add_member(self, image, project):
        record = self._changeable(image)
        require(record.visibility == "shared")
        require(project not in record.members, Conflict)
        record.members[project] = "pending"

    def answer_share(self, image, project, status):
        require(not self.read_only)
        require(project in self.list_members(image), NotFound)
        record = self.records[image]
        require(self.is_admin or (self.has_member_role and record.owner != self.project))
        record.members[project] = status

    def remove_member(self, image, project):
        require(not self.read_only)
        require(project in self.list_members(image), NotFound)
        del self._changeable(image).members[project]

    def _set_status(self, image, status):
        record = self._changeable(image)
        require(record.data)
        record.status = status

    def _sees(self, record):
        is_member = record.visibility == "shared" and self.project in record.members
        is_open = record.visibility in ("public", "community")
        return self.is_admin or (self.has_reader_role and (record.owner == self.project or is_open or is_member))

    def _lists(self, record, visibility, member_status):
        if not self._sees(record) or visibility not in (None, "all", record.visibility):
            return False
        if record.owner == self.project:
            return True
        if record.visibility == "community":
            return visibility is not None
        if record.visibility == "shared" and not self.is_admin:
            return member_status in ("all", record.members[self.project])
        return True

    def _seen(self, image):
        require(image in self.records and self._sees(self.records[image]), NotFound)
        return self.records[image]

    def _changeable(self, image):
        require(not self.read_only)
        record = self._seen(image)
        require(self.is_admin or (self.has_member_role and record.owner == self.project))
        return record
