"""One test for each promise of the import step port."""

# Fixtures that authors have no use for are private.
# ruff: noqa: PT019

from collections.abc import Callable, Sequence
from dataclasses import replace

import pytest

from glance_core.errors import GlanceError, Unavailable
from glance_core.model.caller import Caller
from glance_core.ports import Import, ImportStep, Payload
from glance_core.testing._shared import MIB, THREADS, assert_fit_for_users, at_once, noise, returned
from glance_core.testing._workspaces import ImportContract, NewTrial, Trial, assert_obeys_a_stop, delivered

Apply = Callable[..., Payload]


class _SourceFailed(Unavailable):
    pass


class _Source:
    """A stream that offers nothing beyond the port: it cannot seek, and may return less than was asked for."""

    def __init__(self, data: bytes, *, most: int = MIB, then_fails: bool = False) -> None:
        self._left, self._most, self._then_fails = memoryview(data), most, then_fails
        self._reads = 0

    def read(self, size: int, /) -> bytes:
        if self._then_fails and not self._left:
            raise _SourceFailed("The source broke off.")
        self._reads += 1
        size = min(size, self._most * self._reads)  # short at first, where formats have their signatures
        piece, self._left = self._left[:size], self._left[size:]
        return bytes(piece)

    def close(self) -> None:
        pass


class ImportStepContract(ImportContract):
    """The contract suite for an import step. Supply the fixture `step`.

    If the step changes the data, also override `sample` with bytes that it works on, `expected` with what it makes
    of them, and `disk_format` with the format that the sample's image declares.
    """

    @pytest.fixture
    def sample(self) -> bytes:
        return noise(MIB + 512)

    @pytest.fixture
    def expected(self, sample: bytes) -> bytes:
        return sample

    @pytest.fixture
    def disk_format(self) -> str:
        return "raw"

    @pytest.fixture
    def _apply(self, step: ImportStep, caller: Caller, disk_format: str, _new_trial: NewTrial) -> Apply:
        def apply(payload: Payload, trial: Trial | None = None) -> Payload:
            trial = trial or _new_trial(disk_format=disk_format)
            request = Import(caller=caller, image=trial.image, parameters={"name": "contract"})
            payload = replace(payload, disk_format=disk_format, container_format="bare")
            return returned(step.apply(payload, request, trial), Payload, "apply")

        return apply

    def test_works_on_a_stream(self, _apply: Apply, sample: bytes, expected: bytes) -> None:
        assert delivered(_apply(Payload(stream=_Source(sample), size=len(sample)))) == expected

    def test_works_on_a_trickle_of_unknown_size(self, _apply: Apply, sample: bytes, expected: bytes) -> None:
        assert delivered(_apply(Payload(stream=_Source(sample, most=1))), 4099) == expected

    def test_works_on_a_file_and_leaves_it_as_it_was(
        self, _apply: Apply, _new_trial: NewTrial, disk_format: str, sample: bytes, expected: bytes
    ) -> None:
        trial = _new_trial(disk_format=disk_format)
        (path := trial.scratch_path()).write_bytes(sample)

        assert delivered(_apply(Payload(stream=_Source(sample), size=len(sample), path=path), trial)) == expected
        assert path.read_bytes() == sample

    def test_keeps_the_formats_filled_in_and_the_properties_of_others(self, _apply: Apply, sample: bytes) -> None:
        payload = _apply(Payload(stream=_Source(sample), properties={"from_an_earlier_step": "kept"}))
        payload.stream.close()

        assert payload.disk_format
        assert payload.container_format
        assert payload.properties.get("from_an_earlier_step") == "kept"

    def test_a_stream_can_be_closed_early_and_twice(self, _apply: Apply, sample: bytes) -> None:
        stream = _apply(Payload(stream=_Source(sample))).stream
        stream.read(1)
        stream.close()
        stream.close()

    def test_a_source_that_breaks_off_is_not_taken_for_whole(self, _apply: Apply, sample: bytes) -> None:
        with pytest.raises(_SourceFailed):
            delivered(_apply(Payload(stream=_Source(sample[: len(sample) // 2], then_fails=True))))

    @pytest.mark.parametrize("fault", ["empty", "one byte", "half", "other bytes", "garbled"])
    def test_takes_odd_data_or_says_why_not(
        self, _apply: Apply, sample: bytes, secrets: Sequence[str], fault: str
    ) -> None:
        odd = {"empty": b"", "one byte": sample[:1], "half": sample[: len(sample) // 2], "other bytes": noise(4096, 2)}
        try:
            delivered(_apply(Payload(stream=_Source(odd.get(fault, sample[:16] + noise(len(sample), 3))))))
        except GlanceError as error:
            assert_fit_for_users(error, secrets)

    def test_stops_when_a_checkpoint_says_so(
        self, _apply: Apply, _new_trial: NewTrial, disk_format: str, sample: bytes
    ) -> None:
        trial = _new_trial(disk_format=disk_format)

        assert_obeys_a_stop(trial, lambda: delivered(_apply(Payload(stream=_Source(sample)), trial)))

    def test_imports_do_not_disturb_each_other(self, _apply: Apply, sample: bytes, expected: bytes) -> None:
        payloads = at_once(lambda _: _apply(Payload(stream=_Source(sample))))

        assert at_once(lambda number: delivered(payloads[number], 100_000) == expected) == [True] * THREADS
