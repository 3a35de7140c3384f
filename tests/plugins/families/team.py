"""A project's use of one family, over HTTP."""

import os

from tests.support.client import identity, until

NAME = "debian"
PATH = f"/v2/families/{NAME}"
OWN_ADMIN = identity("p1", "admin,member,reader")


class Team:
    def __init__(self, client, glance=None):
        self.client, self.glance = client, glance

    def acting_as(self, headers):
        return Team(self.client.acting_as(headers), self.glance)

    @property
    def admin(self):
        return self.acting_as(OWN_ADMIN)

    def set(self, /, **settings):
        answer = self.client.call("PUT", PATH, settings)
        assert answer.status in (200, 201), answer.text
        return answer.json

    def show(self):
        answer = self.client.get(PATH)
        assert answer.status == 200, answer.text
        return answer.json

    def publish(self, data=None, **fields):
        return self.client.uploaded(data or b"\0" + os.urandom(99), name=NAME, **fields)

    def change(self, image, **fields):
        operations = [{"op": "replace", "path": f"/{name}", "value": value} for name, value in fields.items()]
        return self.client.patch(image, *operations).status

    def act(self, image, action):
        return self.client.call("POST", f"/v2/images/{image}/actions/{action}").status

    def delete(self, image):
        return self.client.call("DELETE", f"/v2/images/{image}").status

    def visible(self):
        """What a client finds under the name."""
        return self.client.listed(f"name={NAME}")

    def current(self):
        """The current build, which must be the one visible and active image of the name."""
        current = self.show()["current"]
        assert self.visible() == ([current] if current else [])
        assert current is None or self.client.show(current)["status"] == "active"
        return current

    def states(self):
        return {each["id"]: each["state"] for each in self.show()["builds"]}

    def history(self):
        return self.client.get(f"{PATH}/history?limit=1000").json["history"]

    def members(self, image):
        found = self.client.get(f"/v2/images/{image}/members").json["members"]
        return {each["member_id"]: each["status"] for each in found}

    def share(self, image, project, status=None):
        path = f"/v2/images/{image}/members"
        assert self.client.call("POST", path, {"member": project}).status == 200
        if status:
            assert self.client.call("PUT", f"{path}/{project}", {"status": status}, identity(project)).status == 200

    def check(self):
        """Have a server check the source, and return the family once it has."""
        answer = self.client.call("POST", f"{PATH}/actions/check")
        assert answer.status == 202, answer.text
        return self.checked()

    def checked(self):
        return until(lambda: (family := self.show()) and not family["checking"] and family, 60)
