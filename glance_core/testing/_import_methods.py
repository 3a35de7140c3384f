"""One test for each promise of the import method port."""

# Fixtures that authors have no use for are private.
# ruff: noqa: PT019

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

import pytest

from glance_core.errors import GlanceError, Invalid
from glance_core.model.caller import Caller
from glance_core.model.image import Status
from glance_core.ports import Import, ImportMethod, Payload
from glance_core.testing._shared import MIB, THREADS, assert_fit_for_users, at_once, noise, returned
from glance_core.testing._workspaces import ImportContract, NewTrial, Trial, assert_obeys_a_stop, delivered

Parameters = Mapping[str, object]
Offer = Callable[[bytes], Parameters]
Prepare = Callable[[Parameters, bytes], tuple[Import, Trial]]
Fetch = Callable[..., Payload]

# Whatever JSON can hold. None of these is the name of a host.
_ODD_VALUES: list[object] = [None, True, -1, 1.5, [], [None], {}, {"": 1}, "", " ", "\0", "\ud800", "[", "%" * 100_000]


class ImportMethodContract(ImportContract):
    """The contract suite for an import method. Supply these fixtures:

    - `method`: the import method;
    - `offer`: a function that places bytes at the source and returns the parameters that fetch them. A method that
      reads staged or stored data needs none.

    These fixtures are optional, and their tests are skipped without them:

    - `bad_parameters`: a list of parameters that `check` must refuse;
    - `missing_parameters`: parameters that pass `check`, with nothing at the source;
    - `offer_cut_short`, `offer_damaged`: as `offer`, but the source sends only a part, or bytes that fail its digest.
    """

    @pytest.fixture
    def offer(self, method: ImportMethod) -> Offer:
        assert method.starts_from is not Status.QUEUED, "supply the fixture `offer`"
        return lambda data: {}

    @pytest.fixture
    def bad_parameters(self) -> Sequence[Parameters]:
        pytest.skip("the fixture `bad_parameters` is not supplied")

    @pytest.fixture
    def missing_parameters(self) -> Parameters:
        pytest.skip("the fixture `missing_parameters` is not supplied")

    @pytest.fixture
    def offer_cut_short(self) -> Offer:
        pytest.skip("the fixture `offer_cut_short` is not supplied")

    @pytest.fixture
    def offer_damaged(self) -> Offer:
        pytest.skip("the fixture `offer_damaged` is not supplied")

    @pytest.fixture
    def _prepare(self, method: ImportMethod, caller: Caller, _new_trial: NewTrial) -> Prepare:
        def prepare(parameters: Parameters, data: bytes) -> tuple[Import, Trial]:
            trial = _new_trial(method.starts_from, data)
            return Import(caller=caller, image=trial.image, parameters={"name": "contract", **parameters}), trial

        return prepare

    @pytest.fixture
    def _fetch(self, method: ImportMethod, _prepare: Prepare) -> Fetch:
        def fetch(parameters: Parameters, data: bytes = b"") -> Payload:
            request, trial = _prepare(parameters, data)
            method.check(request)
            return returned(method.open(request, trial), Payload, "open")

        return fetch

    def test_starts_from_a_status_that_an_import_can_have(self, method: ImportMethod) -> None:
        assert any(method.starts_from is each for each in (Status.QUEUED, Status.UPLOADING, Status.ACTIVE))

    @pytest.mark.parametrize(("size", "step"), [(1, MIB), (5000, 777), (2 * MIB + 1, MIB)])
    def test_delivers_exactly_what_the_source_has(self, offer: Offer, _fetch: Fetch, size: int, step: int) -> None:
        data = noise(size)

        assert delivered(_fetch(offer(data), data), step) == data

    def test_a_stream_can_be_closed_early_and_twice(self, offer: Offer, _fetch: Fetch) -> None:
        parameters = offer(data := noise(MIB))
        stream = _fetch(parameters, data).stream
        stream.read(1)
        stream.close()
        stream.close()

        assert delivered(_fetch(parameters, data)) == data

    def test_verify_reads_what_is_left_and_can_be_repeated(self, offer: Offer, _fetch: Fetch) -> None:
        payload = _fetch(offer(data := noise(100_000)), data)
        with closing(payload.stream):
            if payload.verify is None:
                pytest.skip("the method sets no `verify`")
            payload.stream.read(10)
            payload.verify()
            payload.verify()

    def test_check_raises_nothing_but_invalid_whatever_users_send(
        self, method: ImportMethod, offer: Offer, _prepare: Prepare, secrets: Sequence[str]
    ) -> None:
        good = offer(b"data")
        cases = [{**good, name: odd} for name in (*good, "unheard of") for odd in _ODD_VALUES]
        cases += [{name: value for name, value in good.items() if name != left_out} for left_out in good]
        for parameters in cases:
            try:
                method.check(_prepare(parameters, b"data")[0])
            except Invalid as error:
                assert_fit_for_users(error, secrets)

    def test_check_refuses_what_cannot_work(
        self, method: ImportMethod, bad_parameters: Sequence[Parameters], _prepare: Prepare, secrets: Sequence[str]
    ) -> None:
        for parameters in bad_parameters:
            with pytest.raises(Invalid) as refusal:
                method.check(_prepare(parameters, b"")[0])
            assert_fit_for_users(refusal.value, secrets)

    def test_says_why_when_the_source_has_nothing(
        self, missing_parameters: Parameters, _fetch: Fetch, secrets: Sequence[str]
    ) -> None:
        with pytest.raises(GlanceError) as failure:
            delivered(_fetch(missing_parameters))
        assert_fit_for_users(failure.value, secrets)

    def test_a_stream_that_was_cut_short_raises(
        self, offer_cut_short: Offer, _fetch: Fetch, secrets: Sequence[str]
    ) -> None:
        parameters = offer_cut_short(noise(100_000))

        with pytest.raises(GlanceError) as failure:
            delivered(_fetch(parameters))
        assert_fit_for_users(failure.value, secrets)

    def test_damaged_data_is_refused_even_if_a_step_reads_only_a_part(
        self, offer_damaged: Offer, _fetch: Fetch, secrets: Sequence[str]
    ) -> None:
        def read_a_part(parameters: Parameters) -> None:
            payload = _fetch(parameters)
            with closing(payload.stream):
                payload.stream.read(10)
                if payload.verify:
                    payload.verify()

        parameters = offer_damaged(noise(100_000))
        with pytest.raises(GlanceError) as failure:
            delivered(_fetch(parameters))
        assert_fit_for_users(failure.value, secrets)
        with pytest.raises(GlanceError):
            read_a_part(parameters)

    def test_stops_when_a_checkpoint_says_so(self, method: ImportMethod, offer: Offer, _prepare: Prepare) -> None:
        request, trial = _prepare(offer(data := noise(100_000)), data)

        assert_obeys_a_stop(trial, lambda: delivered(method.open(request, trial)))

    def test_imports_do_not_disturb_each_other(self, offer: Offer, _fetch: Fetch) -> None:
        data = [noise(100_000, seed) for seed in range(THREADS)]
        parameters = [offer(each) for each in data]
        payloads = at_once(lambda number: _fetch(parameters[number], data[number]))

        assert at_once(lambda number: delivered(payloads[number], 10_000) == data[number]) == [True] * THREADS
