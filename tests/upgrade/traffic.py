"""Clients that keep working through an upgrade, and remember what they were promised."""

import random
import threading
import time
import traceback

from tests.support.client import until


class Traffic:
    """Calls each of `rounds` over and over, on a thread of its own. The first failure fails the test."""

    def __init__(self, *rounds, pause=0.02):
        self.done, self.failures, self.slowest = 0, [], 0.0
        self._pause, self._stop = pause, threading.Event()
        self._threads = [threading.Thread(target=self._repeat, args=[each]) for each in rounds]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        assert not self.failures, self.failures[0]

    def let_run(self, rounds):
        goal = self.done + rounds
        until(lambda: self.done >= goal or self.failures, 120)
        assert not self.failures, self.failures[0]

    def _repeat(self, one_round):
        while not self._stop.wait(self._pause):
            began = time.monotonic()
            try:
                one_round()
            except Exception:
                self.failures.append(traceback.format_exc())
                return
            self.slowest = max(self.slowest, time.monotonic() - began)
            self.done += 1


class Tenant:
    """Each round publishes an image, then edits, lists and downloads one of any age, and may delete it."""

    def __init__(self, client, seed):
        self.client, self.images, self._random = client, {}, random.Random(seed)

    def __call__(self):
        client, chance = self.client, self._random
        data, fields = chance.randbytes(chance.randint(1, 300_000)), {"name": "Ünï", "tags": ["a"], "hw_bus": "scsi"}
        image = client.create(**fields)
        answer = client.upload(image, data, {"X-Image-Meta-Store": chance.choice(["store1", "store2"])})
        assert answer.status == 204, answer.text
        self.images[image] = (data, fields)

        image = chance.choice(list(self.images))
        data, fields = self.images[image]
        fields |= (edit := {"name": f"name {chance.random()}", f"key{chance.randint(1, 3)}": str(chance.random())})
        answer = client.patch(image, *({"op": "add", "path": f"/{key}", "value": text} for key, text in edit.items()))
        assert answer.status == 200, answer.text
        fields["tags"] = sorted({*fields["tags"], tag := f"tag{chance.randint(1, 3)}"})
        assert client.call("PUT", f"/v2/images/{image}/tags/{tag}").status == 204
        assert sorted(client.listed("limit=20")) == sorted(self.images)
        self._check(client, image)
        if chance.random() < 0.25:
            assert client.call("DELETE", f"/v2/images/{image}").status == 204
            del self.images[image]

    def check_all(self, client):
        """Return every record, as `client` is shown it."""
        assert sorted(client.listed()) == sorted(self.images)
        return [self._check(client, image) for image in self.images]

    def _check(self, client, image):
        data, fields = self.images[image]
        shown = client.show(image)
        shown["tags"].sort()
        assert {name: shown.get(name) for name in fields} == fields
        assert client.holds(image, data)
        return shown
