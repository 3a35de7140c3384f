"""Runs one profile's tests, in the interpreter that has Tempest: `worker PROFILE REGEX`."""

import importlib
import itertools
import json
import re
import sys
import unittest
from collections.abc import Iterator
from typing import Any

from tests.conformance.tempest.profiles import PROFILES, Result, entries

SUITES = ("tempest.api.image", "glance_tempest_plugin")


def test_id(test: unittest.TestCase) -> str:
    return re.sub(r"\[.*?\]", "", test.id())


def flattened(suite: Any) -> Iterator[unittest.TestCase]:
    for item in suite:
        yield from flattened(item) if isinstance(item, unittest.TestSuite) else [item]


def chosen_tests(profile: str, regex: str) -> list[unittest.TestCase]:
    loader = unittest.TestLoader()
    tests = [test for suite in SUITES for test in flattened(loader.discover(suite))]
    if loader.errors:
        sys.exit("\n".join(map(str, loader.errors)))
    excluded = "|".join(re.escape(entry).replace(r"\*", ".*") for entry in entries("excluded.txt"))

    def chosen(name: str) -> bool:
        owner = next(each.name for each in PROFILES if re.search(each.tests, name))
        return owner == profile and bool(re.search(regex, name)) and not re.fullmatch(excluded, name)

    return [test for test in tests if chosen(test_id(test))]


def run_class(profile: str, tests: list[unittest.TestCase]) -> Iterator[Result]:
    """Run the tests of one class. What befalls its set-up or clean-up counts for all of them."""
    outcome = unittest.TestResult()
    unittest.TestSuite(tests).run(outcome)
    events = [(test, "failed", text) for test, text in outcome.errors + outcome.failures]
    events += [(test, "skipped", text) for test, text in outcome.skipped]
    of_class = [(status, text) for test, status, text in events if not isinstance(test, unittest.TestCase)]
    for test in tests:
        own = [(status, text) for subject, status, text in events if subject is test]
        yield Result(profile, test_id(test), *(own or of_class or [("passed", "")])[0])


def worker(profile: str, regex: str) -> None:
    # This Keystone is thrown away, so deleting the users of each class would only cost time.
    credentials = importlib.import_module("tempest.lib.common.dynamic_creds")
    credentials.DynamicCredentialProvider.clear_creds = lambda self: self._creds.clear()
    with open("results.jsonl", "w", buffering=1) as file:
        for _, tests in itertools.groupby(chosen_tests(profile, regex), type):
            for result in run_class(profile, list(tests)):
                print(json.dumps(result), file=file)


if __name__ == "__main__":
    worker(*sys.argv[1:])
