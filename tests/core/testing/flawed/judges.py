import json
import threading
from typing import ClassVar

import pytest

from glance_core.errors import InvalidImageData
from glance_core.ports import Findings
from glance_core.testing import InspectorContract, PolicyEngineContract


class RawOnly:
    """An inspector, and each of its inspections."""

    def __init__(self, flaw):
        self.flaw, self.head, self.size = flaw, [], 0

    def begin(self, request):
        return self if self.flaw == "inspections share their state" else RawOnly(self.flaw)

    def check_safety(self, request, size, read):
        if read(0, 4) == b"QFI\xfb" and self.flaw != "trusts stored data":
            raise InvalidImageData("It is a qcow2.")

    def feed(self, chunk):
        if self.flaw == "keeps everything" or self.size < (1 if self.flaw == "reads the first chunk only" else 4):
            self.head.append(chunk if self.flaw in ("keeps the buffer", "keeps everything") else bytes(chunk[:4]))
        self.size += len(chunk)

    def finish(self):
        head = b"".join(each[:4] for each in self.head)
        if self.flaw == "trusts the length" and head[3] == 0xFB:
            raise InvalidImageData("It is a qcow2.")
        if head.startswith(b"QFI\xfb") and self.flaw != "accepts anything":
            raise InvalidImageData("" if self.flaw == "gives no reason" else "It is a qcow2.")
        return Findings(virtual_size=self.size + (self.flaw == "wrong size"))


class TestInspector(InspectorContract):
    FLAWS: ClassVar = {
        "test_finds_the_virtual_size": ["wrong size"],
        "test_refuses_with_a_reason": ["accepts anything", "gives no reason"],
        "test_how_the_stream_is_cut_does_not_matter": ["reads the first chunk only"],
        "test_judging_by_ranges_agrees_with_reading_everything": ["trusts stored data"],
        "test_does_not_keep_the_callers_buffer": ["keeps the buffer"],
        "test_damaged_data_gets_a_verdict_and_no_other_error": ["trusts the length"],
        "test_memory_does_not_grow_with_the_stream": ["keeps everything"],
        "test_inspections_do_not_disturb_each_other": ["inspections share their state"],
    }

    @pytest.fixture
    def inspector(self, flaw):
        return RawOnly(flaw)


class OwnersOnly:
    def __init__(self, flaw, is_cut_off=False):
        self.flaw, self.is_cut_off, self.memo, self.local = flaw, is_cut_off, {}, threading.local()
        self.local.connection = True

    def decide(self, caller, action, targets):
        flaw = self.flaw
        if self.is_cut_off:
            return [flaw == "fails open"] * len(targets)
        if flaw == "serves one thread":
            assert self.local.connection
        if flaw == "takes only JSON":
            json.dumps(targets)
        answers = [self.allows(caller, action, target) for target in targets]
        if flaw == "remembers without the caller":
            return self.memo.setdefault(action, answers)
        changed = {"sorts": sorted(answers), "stops at a page": answers[:1000], "answers in text": [*map(str, answers)]}
        return changed.get(flaw, answers)

    def allows(self, caller, action, target):
        if action == "context_is_admin":
            return "admin" in caller.roles or self.flaw == "everyone is an admin"
        if action != "delete_image":
            return self.flaw == "allows the unknown"
        owner = target["project_id"] if self.flaw == "raises for a missing key" else target.get("project_id")
        return owner == caller.project_id and (owner is not None or self.flaw == "nobody owns the ownerless")


class TestEngine(PolicyEngineContract):
    FLAWS: ClassVar = {
        "test_answers_for_each_target_in_order": ["sorts", "stops at a page", "answers in text"],
        "test_an_answer_is_for_its_caller_alone": ["remembers without the caller"],
        "test_knows_an_admin": ["everyone is an admin"],
        "test_refuses_an_action_that_it_does_not_know": ["allows the unknown"],
        "test_refuses_a_target_that_tells_nothing_and_still_answers_for_the_rest": ["raises for a missing key"],
        "test_refuses_a_caller_who_is_nobody": ["nobody owns the ownerless"],
        "test_takes_any_mapping_with_any_properties": ["takes only JSON"],
        "test_allows_nothing_while_it_is_cut_off": ["fails open"],
        "test_threads_can_share_the_engine": ["serves one thread"],
    }

    @pytest.fixture
    def engine(self, flaw):
        return OwnersOnly(flaw)

    @pytest.fixture
    def cut_off_engine(self, flaw):
        return OwnersOnly(flaw, is_cut_off=True)
