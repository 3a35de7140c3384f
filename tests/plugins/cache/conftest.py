import pytest

from tests.support.client import ADMIN, until


class Node:
    """A service with a cache, as a member and an admin see it."""

    def __init__(self, api, folder):
        self.api, self.admin, self.folder = api, api.acting_as(ADMIN), folder

    def entries(self):
        answer = self.admin.get("/v2/cache")
        assert answer.status == 200, answer.text
        return {entry["image_id"]: entry for entry in answer.json["cached_images"]}

    def queued(self):
        return self.admin.get("/v2/cache").json["queued_images"]

    def cached(self, data):
        image = self.api.uploaded(data)
        assert self.api.download(image).body == data
        assert image in self.entries()
        return image

    def wait_for(self, image):
        until(lambda: image in self.entries() and image not in self.queued())

    def files(self):
        return {str(path.relative_to(self.folder)) for path in self.folder.rglob("*") if path.is_file()}


@pytest.fixture
def make_node(make_api, tmp_path):
    def make(flavor="trusted-auth+cachemanagement", *, name="cache", files=None, database=None, **options):
        own = {"image_cache_dir": tmp_path / name, "worker_self_reference_url": f"http://{name}.invalid"}
        api = make_api({"DEFAULT": own | options}, flavor=flavor, files=files, database=database)
        return Node(api, tmp_path / name)

    return make


@pytest.fixture
def node(make_node):
    return make_node()
