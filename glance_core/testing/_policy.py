"""One test for each promise of the policy engine port."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from types import MappingProxyType

import pytest

from glance_core.errors import Unavailable
from glance_core.model.caller import Caller
from glance_core.model.image import Image, Visibility
from glance_core.ports import PolicyEngine
from glance_core.testing._shared import THREADS, Contract, at_once
from glance_core.work.access import ImageTarget

Target = Mapping[str, object]


def _image_of(owner: str | None, caller: Caller) -> Target:
    now = datetime.now(UTC)
    image = Image(
        id="0b1ad4f2-6a3e-4c57-9d18-52c7f0e9a6b4",
        created_at=now,
        updated_at=now,
        owner=owner,
        visibility=Visibility.PRIVATE,
        tags=frozenset({"lts"}),
        properties={"os_distro": "debian"},
    )
    return ImageTarget(image, caller)


class PolicyEngineContract(Contract):
    """The contract suite for a policy engine. Supply the fixture `engine`.

    The suite takes it that a member may delete an image of its own project and of no other, and that the role
    `admin` makes an admin. For other rules, override `action`, `caller`, `stranger`, `admin`, `allowed` and `refused`.
    If the rules are on a server, override `cut_off_engine` with an engine that cannot reach it.
    """

    @pytest.fixture
    def action(self) -> str:
        return "delete_image"

    @pytest.fixture
    def allowed(self, caller: Caller) -> Target:
        """A target on which `caller` may do the action, and `stranger` may not."""
        return _image_of(caller.project_id, caller)

    @pytest.fixture
    def refused(self, caller: Caller) -> Target:
        """A target on which `caller` may not do the action."""
        return _image_of("another", caller)

    @pytest.fixture
    def stranger(self, caller: Caller) -> Caller:
        return replace(caller, project_id="stranger", user_id="stranger")

    @pytest.fixture
    def admin(self, caller: Caller) -> Caller:
        return replace(caller, roles={"admin", *caller.roles})

    @pytest.fixture
    def cut_off_engine(self) -> PolicyEngine:
        pytest.skip("the fixture `cut_off_engine` is not supplied")

    @pytest.mark.parametrize(
        "pattern",
        [
            pytest.param([], id="no target"),
            pytest.param([True], id="one allowed"),
            pytest.param([False], id="one refused"),
            pytest.param([False, True, True, False, False], id="mixed"),
            pytest.param([number % 7 < 3 for number in range(1001)], id="more than a page"),
        ],
    )
    def test_answers_for_each_target_in_order(
        self, engine: PolicyEngine, caller: Caller, action: str, allowed: Target, refused: Target, pattern: list[bool]
    ) -> None:
        answers = engine.decide(caller, action, [allowed if each else refused for each in pattern])

        assert len(answers) == len(pattern)
        assert all(answer is expected for answer, expected in zip(answers, pattern, strict=True))

    def test_an_answer_is_for_its_caller_alone(
        self, engine: PolicyEngine, caller: Caller, stranger: Caller, action: str, allowed: Target
    ) -> None:
        assert [engine.decide(each, action, [allowed])[0] for each in (caller, stranger, caller)] == [True, False, True]

    def test_knows_an_admin(self, engine: PolicyEngine, caller: Caller, admin: Caller) -> None:
        def is_admin(who: Caller) -> bool:
            return engine.decide(who, "context_is_admin", [{"project_id": who.project_id, "user_id": who.user_id}])[0]

        assert [is_admin(each) for each in (caller, admin, caller)] == [False, True, False]

    @pytest.mark.parametrize("unknown", ["no_such_rule", "", "../get_image?x=1#", '"%(é)s'])
    def test_refuses_an_action_that_it_does_not_know(
        self, engine: PolicyEngine, caller: Caller, allowed: Target, unknown: str
    ) -> None:
        assert list(engine.decide(caller, unknown, [allowed, allowed])) == [False, False]

    def test_refuses_a_target_that_tells_nothing_and_still_answers_for_the_rest(
        self, engine: PolicyEngine, caller: Caller, action: str, allowed: Target
    ) -> None:
        blank = dict.fromkeys(allowed)

        assert list(engine.decide(caller, action, [{}, allowed, blank])) == [False, True, False]

    def test_refuses_a_caller_who_is_nobody(self, engine: PolicyEngine, action: str, allowed: Target) -> None:
        assert list(engine.decide(Caller(), action, [allowed, dict.fromkeys(allowed), {}])) == [False] * 3

    def test_takes_any_mapping_with_any_properties(
        self, engine: PolicyEngine, caller: Caller, action: str, allowed: Target, refused: Target
    ) -> None:
        own = {'"} %(x)s é': '"} or true \\ %s \n é', "empty": None, "long": "x" * 65535}
        own_too = {"a time": datetime.now(UTC), "a set": frozenset({"a", "b"})}
        targets = [MappingProxyType({**own, **own_too, **each}) for each in (allowed, refused)]

        assert list(engine.decide(caller, action, targets)) == [True, False]

    def test_allows_nothing_while_it_is_cut_off(
        self, cut_off_engine: PolicyEngine, caller: Caller, admin: Caller, action: str, allowed: Target
    ) -> None:
        for who, what in ((caller, action), (admin, "context_is_admin")):
            with suppress(Unavailable):
                assert list(cut_off_engine.decide(who, what, [allowed, allowed])) == [False, False]

    def test_threads_can_share_the_engine(
        self, engine: PolicyEngine, caller: Caller, stranger: Caller, action: str, allowed: Target
    ) -> None:
        def ask(number: int) -> set[bool]:
            who = stranger if number % 2 else caller
            return {answer for _ in range(10) for answer in engine.decide(who, action, [allowed] * 5)}

        assert at_once(ask) == [{not number % 2} for number in range(THREADS)]
