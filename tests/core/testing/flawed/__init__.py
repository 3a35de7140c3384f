"""For each suite, a plugin that is sound until it is given a flaw. test_flawed_plugins.py runs these modules.

`FLAWS` names, for each test of the suite, the flaws that it must find.
"""


def pytest_generate_tests(metafunc):
    metafunc.parametrize("flaw", ["sound", *metafunc.cls.FLAWS.get(metafunc.function.__name__, ())])
