import json
from argparse import Namespace
from types import SimpleNamespace

import pytest
from openstack.connection import Connection
from osc_lib.exceptions import CommandError

from glance_plugins.osc.families import api
from tests.support.origin import reply

CHECKING = {"name": "a", "owner": "p1", "checking": True, "last_error": "an earlier one"}
ENDED = CHECKING | {"checking": False, "last_error": None}


@pytest.fixture
def wait(origin, monkeypatch):
    """A function that waits on a service that gives these statuses, and then a family whose check has ended."""
    monkeypatch.setattr(api, "_FIRST_PAUSE", 0.001)

    def run(*statuses):
        left = list(statuses)

        def answer(handler):
            status = left.pop(0) if left else 200
            if status is None:
                handler.close_connection = True
            else:
                reply(handler, json.dumps(ENDED).encode() if status == 200 else b"<html>", status)

        origin.serve("/v2/families/a", answer)
        login = {"endpoint": origin.serve("/v2", b"{}"), "token": "t"}
        clients = SimpleNamespace(image=Connection(auth_type="admin_token", auth=login).image)
        return api.Families(clients, Namespace()).after_check(CHECKING)

    return run


def test_a_wait_sits_out_a_restart(wait):
    assert wait(None, 502, 504) == ENDED


def test_a_wait_ends_when_the_family_is_gone_or_the_outage_lasts(wait, monkeypatch):
    with pytest.raises(CommandError, match=r"^Not Found \(HTTP 404\)$"):
        wait(404)
    monkeypatch.setattr(api, "OUTAGE_SECONDS", 0)
    with pytest.raises(CommandError, match="HTTP 502"):
        wait(502)
