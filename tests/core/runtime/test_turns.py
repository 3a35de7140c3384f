"""Whose turn is next."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from glance_core.errors import Conflict, Overloaded
from glance_core.runtime import turns
from glance_core.runtime.turns import Room, Turn, Turns


class Site:
    def __init__(self, **room):
        self.waiting, self.running = Counter(), []
        room = {"memory": 1000, "transfers": 128, "imports": 16, "waiting": 1000, "wait_seconds": 60} | room
        self.turns = Turns(Room(**room), lambda kind, change: self.waiting.update({kind: change}))

    def ask(self, project, kind="download", memory=0, count=1):
        asked = [Turn(project, kind, memory, None) for _ in range(count)]
        for turn in asked:
            turn.on_start = lambda turn=turn: self.running.append(turn)
            self.turns.ask(turn)
        return asked

    def end(self, turn):
        if turn in self.running:
            self.running.remove(turn)
        self.turns.end(turn)

    def shares(self):
        return Counter(turn.project for turn in self.running)


@pytest.fixture(autouse=True)
def quick_checkpoints(monkeypatch):
    monkeypatch.setattr(turns, "CHECKPOINT_SECONDS", 0.01)


@pytest.mark.parametrize(("kind", "shares"), [("download", [96, 24, 6, 1]), ("import", [12, 3, 1])])
def test_each_greedy_project_leaves_something_for_the_next(kind, shares):
    site = Site()
    for project in range(len(shares)):
        site.ask(project, kind, count=200)

    assert list(site.shares().values()) == shares


def test_shares_even_out_and_each_line_is_served_in_order():
    site, started = Site(), []
    asked = site.ask("a", count=500)
    site.ask("b", count=400)
    for _ in range(200):
        started.append(site.running[0])
        site.end(site.running[0])

    assert abs(site.shares()["a"] - site.shares()["b"]) <= 1
    while site.running:
        started.append(site.running[0])
        site.end(site.running[0])
    assert [turn for turn in started if turn.project == "a"] == asked
    assert site.waiting == {"download": 0}


def test_a_single_slot_goes_round():
    site, order = Site(transfers=1), ""
    for project in "abc":
        site.ask(project, count=3)
    while site.running:
        order += site.running[0].project
        site.end(site.running[0])

    assert order == "aabcabcbc"


def test_a_projects_imports_leave_memory_for_its_downloads_and_both_for_others():
    site = Site()
    site.ask("a", "import", 100, count=20)
    site.ask("a", "download", 10, count=100)
    site.ask("b", "import", 200)

    assert Counter(turn.line for turn in site.running) == {
        ("a", "import"): 5,
        ("a", "download"): 25,
        ("b", "import"): 1,
    }


def test_small_turns_do_not_starve_a_large_one_of_their_project():
    site = Site()
    site.ask("a", "download", 10, count=300)
    site.ask("a", "upload", 10, count=300)
    [large] = site.ask("a", "import", 400)
    assert large not in site.running
    for _ in range(45):
        site.end(site.running[0])

    assert large in site.running


def test_small_turns_do_not_starve_a_large_one_of_another_project():
    site = Site()
    site.ask("a", "download", 10, count=300)
    site.ask("a", "upload", 10, count=300)
    [large] = site.ask("b", "import", 400)
    assert large not in site.running
    assert site.ask("c", "download", 10, count=2) == site.running[-2:]
    for _ in range(17):
        site.end(site.running[0])

    assert large in site.running


def test_a_turn_that_is_larger_than_the_budget_runs_all_the_same():
    site = Site()

    assert site.ask("a", "upload", 5000, count=2)[:1] == site.running


def test_the_room_to_wait_is_shared_too():
    site = Site(transfers=1, waiting=8)
    site.ask("a", count=1 + 6)
    with pytest.raises(Overloaded, match="Too many"):
        site.ask("a", "upload")
    site.ask("b")
    site.ask("a", "import", count=100)

    assert site.waiting == {"download": 7, "import": 88}


def test_a_wait_ends_only_when_its_line_has_stood_still():
    site = Site(transfers=1, wait_seconds=0.3)
    site.ask("a", count=60)

    def move_slowly():
        if site.running:
            site.end(site.running[0])

    turn = site.turns.wait("a", "download", 0, move_slowly)
    with pytest.raises(Overloaded, match=r"downloads could begin for 0\.3 s"):
        site.turns.wait("a", "download", 0, lambda: None)
    site.end(turn)

    assert (site.ask("a"), site.waiting) == (site.running, {"download": 0})


def test_a_wait_that_is_given_up_leaves_its_line():
    def give_up():
        raise Conflict("gone")

    site = Site(transfers=1)
    [first] = site.ask("a")
    with pytest.raises(Conflict):
        site.turns.wait("a", "download", 0, give_up)
    site.end(first)

    assert site.ask("a") == site.running


def test_one_turn_at_a_time_grows_beyond_its_share():
    site = Site()
    first, second, third = site.ask("a", "import", 100, count=3)

    assert [site.turns.grow(turn, 400) for turn in (first, second, third, second)] == [True, True, False, True]
    assert site.ask("b", "import", 200)[0] in site.running
    site.end(second)
    assert site.turns.grow(third, 400)


def test_a_slow_turn_beyond_the_budget_does_not_keep_other_projects_from_growing():
    site = Site()
    grown, slow, *_ = site.ask("a", "import", 100, count=5)
    assert [site.turns.grow(turn, 250) for turn in (grown, slow)] == [True, True]
    others = [site.ask(project, "import", 10)[0] for project in "bcd"]

    assert [site.turns.grow(turn, 250) for turn in others] == [True, True, False]
    assert site.turns.grow(slow, 250)
    site.end(others[0])
    assert site.turns.grow(others[2], 250)


def test_loans_leave_a_third_and_make_room_when_they_are_repaid():
    site = Site()
    assert [site.turns.lend(300) for _ in range(3)] == [True, True, False]
    [turn] = site.ask("a", "upload", 450)
    assert not site.running
    site.turns.repay(300)

    assert site.running == [turn]


@pytest.mark.parametrize("seed", range(5))
def test_no_limit_is_ever_passed_and_every_turn_comes(seed):
    chance, site, unfinished = random.Random(seed), Site(transfers=12, imports=4), []
    for _ in range(500):
        if unfinished and chance.random() < 0.4:
            site.end(unfinished.pop(chance.randrange(len(unfinished))))
        else:
            kind = chance.choice(["upload", "download", "import"])
            unfinished += site.ask(chance.choice("aaaabc"), kind, chance.choice([1, 30, 200, 2000]))
        imports = sum(turn.is_import for turn in site.running)
        assert imports <= 4
        assert len(site.running) - imports <= 12
        assert sum(turn.memory for turn in site.running) <= 1000
        assert site.waiting.total() == len(unfinished) - len(site.running)
    while site.running:
        unfinished.remove(site.running[0])
        site.end(site.running[0])

    assert not unfinished


def test_threads_share_the_slots():
    site, lock, inside = Site(transfers=4), threading.Lock(), []

    def transfer(number):
        turn = site.turns.wait(number % 3, "download", 10, lambda: None)
        with lock:
            inside.append(turn)
            count = len(inside)
        threading.Event().wait(0.001)
        inside.remove(turn)
        site.turns.end(turn)
        return count

    with ThreadPoolExecutor(30) as pool:
        assert max(pool.map(transfer, range(300))) <= 4
