"""The pages of an image's tasks."""

from datetime import timedelta

import pytest

from glance_core.runtime.assembly import open_repository
from glance_plugins.wsgi import make_app
from tests.plugins.sql.records import NOON, a_task
from tests.support.client import Client


@pytest.fixture
def pages(make_glance):
    """A function that returns the ids on each page of an image's tasks. They are 1 to 5, and 5 is the newest."""
    glance = make_glance({"DEFAULT": {"api_limit_max": 3, "limit_param_default": 1}})
    api, tasks = Client(make_app(glance)), glance.context.shared(open_repository).tasks
    image = api.create()
    for number, owner in enumerate(["p2", *["p1"] * 5, "p2"]):
        tasks.add(a_task(id=str(number), owner=owner, image_id=image, created_at=NOON + timedelta(minutes=number)))
    tasks.add(a_task(id="elsewhere", image_id=api.create()))

    def pages(query):
        found, path = [], f"/v2/images/{image}/tasks?{query}"
        while path:
            if (answer := api.get(path)).status != 200:
                return answer.status
            found.append("".join(task["id"] for task in answer.json["tasks"]))
            path = answer.json.get("next")
        return found

    return pages


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        pytest.param("", ["345", "21"], id="a client that does not page finds the newest last"),
        ("limit=2", ["54", "32", "1"]),
        ("limit=99", ["543", "21"]),
        ("limit=0", [""]),
        ("marker=4", ["321"]),
        *((query, 400) for query in ("limit=-1", "limit=x", "marker=unknown", "marker=6", "marker=elsewhere")),
    ],
)
def test_pages_lead_from_the_newest_task_to_the_oldest(pages, query, expected):
    assert pages(query) == expected
