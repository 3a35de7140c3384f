import hashlib
import io
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

import pytest

from glance_core import Status
from glance_core.errors import GlanceError, Invalid, Unavailable
from glance_core.ports import Payload
from glance_core.testing import ImportMethodContract, ImportStepContract


class ShelfMethod:
    """Imports from a dict, in which each entry is what arrives and what should."""

    def __init__(self, flaw):
        self.flaw, self.shelf = flaw, {}
        self.starts_from = Status.SAVING if flaw == "starts from saving" else Status.QUEUED

    def check(self, request):
        key = request.parameters["key"] if self.flaw == "trusts the user" else request.parameters.get("key")
        if not isinstance(key, str) and self.flaw != "checks nothing":
            raise Invalid("Give a key.")

    def open(self, request, workspace):
        if request.parameters["key"] not in self.shelf and self.flaw != "fails with its own error":
            raise Unavailable("No entry for s3cret." if self.flaw == "secret in an error" else "No entry.")
        with suppress(GlanceError if self.flaw == "swallows a stop" else ()):
            workspace.checkpoint()
        sent, whole = self.shelf[request.parameters["key"]]
        file = Checked(self.flaw, sent, whole)
        if self.flaw == "imports share a stream":
            file = vars(self).setdefault("file", file)
        size = len(sent) + (self.flaw == "wrong size")
        return Payload(stream=file, size=size, verify=None if self.flaw == "no verify" else file.verify)


class Checked:
    def __init__(self, flaw, sent, whole):
        self.flaw, self.file, self.hash, self.whole = flaw, io.BytesIO(sent), hashlib.md5(), whole

    def read(self, size):
        self.hash.update(piece := self.file.read(-1 if self.flaw == "reads too much" else size))
        if not piece and self.hash.digest() != hashlib.md5(self.whole).digest() and self.flaw != "ends in silence":
            raise Invalid("The digest is wrong.")
        return piece

    def verify(self):
        if self.flaw == "verify does not read" and self.file.tell() < len(self.whole):
            raise Invalid("The digest is wrong.")
        while self.read(1 << 20):
            pass

    def close(self):
        if self.flaw == "closes once":
            self.file.tell()
            self.file.close()


class TestMethod(ImportMethodContract):
    FLAWS: ClassVar = {
        "test_starts_from_a_status_that_an_import_can_have": ["starts from saving"],
        "test_delivers_exactly_what_the_source_has": ["wrong size", "reads too much"],
        "test_a_stream_can_be_closed_early_and_twice": ["closes once"],
        "test_verify_reads_what_is_left_and_can_be_repeated": ["verify does not read"],
        "test_check_raises_nothing_but_invalid_whatever_users_send": ["trusts the user"],
        "test_check_refuses_what_cannot_work": ["checks nothing"],
        "test_says_why_when_the_source_has_nothing": ["fails with its own error", "secret in an error"],
        "test_a_stream_that_was_cut_short_raises": ["ends in silence"],
        "test_damaged_data_is_refused_even_if_a_step_reads_only_a_part": ["ends in silence", "no verify"],
        "test_stops_when_a_checkpoint_says_so": ["swallows a stop"],
        "test_imports_do_not_disturb_each_other": ["imports share a stream"],
    }

    @pytest.fixture
    def method(self, flaw):
        return ShelfMethod(flaw)

    @pytest.fixture
    def secrets(self):
        return ["s3cret"]

    @pytest.fixture
    def offer(self, method):
        def offer(data, sent=None):
            method.shelf[key := str(len(method.shelf))] = (sent or data, data)
            return {"key": key}

        return offer

    @pytest.fixture
    def offer_cut_short(self, offer):
        return lambda data: offer(data, data[:100])

    @pytest.fixture
    def offer_damaged(self, offer):
        return lambda data: offer(data, data[::-1])

    @pytest.fixture
    def bad_parameters(self):
        return [{"key": 1}]

    @pytest.fixture
    def missing_parameters(self):
        return {"key": "none"}


class UnwrappingStep:
    """Takes a header off the data."""

    def __init__(self, flaw):
        self.flaw = flaw

    def apply(self, payload, request, workspace):
        flaw = self.flaw
        with suppress(GlanceError if flaw == "swallows a stop" else ()):
            workspace.checkpoint()
        data = payload.stream.read(4) if flaw == "expects whole reads" else b""
        assert flaw != "expects whole reads" or data == b"WRAP"
        with suppress(GlanceError if flaw == "swallows the source's error" else ()):
            while piece := payload.stream.read(1 << 20):
                data += piece
        if not data.startswith(b"WRAP"):
            raise (ValueError if flaw == "fails with its own error" else Invalid)("It is not wrapped.")
        if flaw == "changes the file":
            payload.path.write_bytes(data[4:])
        stream = Checked(flaw, data[4:], data[4:])
        return replace(
            payload,
            stream=vars(self).setdefault("stream", stream) if flaw == "imports share a stream" else stream,
            size=payload.size if flaw == "keeps the old size" else None,
            path=payload.path if flaw == "keeps the old path" else None,
            disk_format=None if flaw == "drops a format" else payload.disk_format,
            properties={} if flaw == "drops properties" else payload.properties,
        )


class TestStep(ImportStepContract):
    FLAWS: ClassVar = {
        "test_works_on_a_stream": ["keeps the old size"],
        "test_works_on_a_trickle_of_unknown_size": ["expects whole reads", "reads too much"],
        "test_works_on_a_file_and_leaves_it_as_it_was": ["keeps the old path", "changes the file"],
        "test_keeps_the_formats_filled_in_and_the_properties_of_others": ["drops a format", "drops properties"],
        "test_a_stream_can_be_closed_early_and_twice": ["closes once"],
        "test_a_source_that_breaks_off_is_not_taken_for_whole": ["swallows the source's error"],
        "test_takes_odd_data_or_says_why_not": ["fails with its own error"],
        "test_stops_when_a_checkpoint_says_so": ["swallows a stop"],
        "test_imports_do_not_disturb_each_other": ["imports share a stream"],
    }

    @pytest.fixture
    def step(self, flaw):
        return UnwrappingStep(flaw)

    @pytest.fixture
    def expected(self):
        return b"a disk" * 10_000

    @pytest.fixture
    def sample(self, expected):
        return b"WRAP" + expected
