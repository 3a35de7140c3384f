from dataclasses import replace
from datetime import timedelta

import pytest

from glance_core import TaskStatus
from glance_core.errors import Invalid, NotFound
from glance_core.model.query import total_order
from glance_core.tasks import SORT_KEYS
from tests.plugins.sql.records import NOON, a_task, paged

HOUR = timedelta(hours=1)


def add_task(repository, **fields):
    task = a_task(**fields)
    repository.tasks.add(task)
    return task


def find(repository, sort=(), after=None, limit=None, now=NOON, **equal):
    return repository.tasks.find(equal, order=total_order(sort, SORT_KEYS), after=after, limit=limit, now=now)


def test_every_field_is_read_as_it_was_written(repository):
    bare = add_task(repository)
    full = add_task(
        repository,
        expires_at=NOON + HOUR,
        image_id="i" * 36,
        user_id="u",
        request_id="req-1",
        input={"odd": ["\x00", "\U0001f600"]},
        result={},
        message="日本",
    )

    assert [repository.tasks.get(task.id, now=NOON) for task in (bare, full)] == [bare, full]


def test_a_change_is_stored(repository):
    task, other = add_task(repository), add_task(repository)
    ending = {"status": TaskStatus.SUCCESS, "result": {"a": 1}, "message": "done", "expires_at": NOON + HOUR}

    ended = repository.tasks.update(task.id, lambda current: replace(current, **ending))

    assert ended == replace(task, **ending, updated_at=ended.updated_at)
    assert ended.updated_at > NOON
    assert [repository.tasks.get(each.id, now=NOON) for each in (task, other)] == [ended, other]
    with pytest.raises(NotFound):
        repository.tasks.update("absent", lambda current: current)


@pytest.mark.parametrize(
    ("message", "stored"),
    [
        pytest.param("a\x00\ud800\U0001f600", "a\ufffd\ufffd\ufffd", id="unstorable characters"),
        pytest.param("語" * 30_000, "語" * 21_845, id="longer than MySQL's TEXT"),
    ],
)
def test_a_task_can_fail_with_any_message(repository, message, stored):
    task = add_task(repository)

    repository.tasks.update(task.id, lambda current: replace(current, status=TaskStatus.FAILURE, message=message))

    assert repository.tasks.get(task.id, now=NOON).message == stored


def test_an_input_too_long_for_mysql_leaves_no_task(repository, is_mysql):
    if not is_mysql:
        pytest.skip("the others have no such limit")

    with pytest.raises(Invalid):
        add_task(repository, input={"a": "x" * 65536})
    assert find(repository) == []


@pytest.mark.parametrize(
    ("expires_at", "exists"),
    [
        pytest.param(None, True, id="still running"),
        pytest.param(NOON + timedelta(seconds=1), True, id="a second left"),
        pytest.param(NOON, False, id="expires now"),
    ],
)
def test_expiry(repository, expires_at, exists):
    task = add_task(repository, expires_at=expires_at)

    assert repository.tasks.get(task.id, now=NOON) == (task if exists else None)
    assert find(repository) == ([task] if exists else [])


@pytest.mark.parametrize(
    ("field", "value"), [("type", "other"), ("status", TaskStatus.FAILURE), ("owner", "p2"), ("image_id", "i")]
)
def test_filters(repository, field, value):
    add_task(repository)
    task = add_task(repository, **{field: value})

    assert find(repository, **{field: value}) == [task]
    assert find(repository, **{field: "\x00"}) == []


@pytest.mark.parametrize("key", SORT_KEYS)
def test_small_pages_give_every_task_once_and_in_order(repository, key):
    tasks = [
        add_task(
            repository,
            created_at=NOON + number % 2 * HOUR,
            updated_at=NOON + number % 5 * HOUR,
            expires_at=[None, NOON + HOUR, NOON + 2 * HOUR][number % 3],
            type="ab"[number // 6],
            status=list(TaskStatus)[number % 4],
            owner=f"p{number // 4}",
        )
        for number in range(12)
    ]
    never = NOON + 1000 * HOUR
    tasks.sort(key=lambda task: (getattr(task, key) or never, task.created_at, task.id))

    assert paged(lambda after: find(repository, [(key, "asc")], after, limit=2)) == tasks
    assert paged(lambda after: find(repository, [(key, "desc")], after, limit=5)) == tasks[::-1]
