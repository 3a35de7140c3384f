"""Opening a glance_store driver through the bridge, whether or not its type has a native plugin."""

import random
import uuid

from glance_core import Caller, PluginContext
from glance_core.ports import Read, Write
from glance_core.runtime.context import in_section
from glance_core.runtime.stores import open_bridged
from tests.support.config import write_config

MIB = 1 << 20
CALLER = Caller(project_id="p1", user_id="u1", roles={"member"})


def named(kind, options, **defaults):
    """Config sections for one store with the id `main`, for `write_config`."""
    own = {"enabled_backends": f"main:{kind}", **defaults}
    return {"DEFAULT": own, "glance_store": {"default_backend": "main"}, "main": options}


def single(kind, options, **defaults):
    """The same in the single-store style."""
    own = {"stores": f"file,http,{kind}", "default_store": kind, "default_backend": None, **options}
    return {"DEFAULT": {"enabled_backends": None, **defaults}, "glance_store": own}


def bridged(folder, kind, options, style=named):
    context = PluginContext.from_config(write_config(folder, style(kind, options)))
    if style is named:
        return open_bridged(in_section(context, "main", fallback="backend_defaults"), kind)
    return open_bridged(in_section(context, "glance_store"), kind)


def attempt(image_id=None, size=None, caller=CALLER):
    return Write(caller=caller, image_id=image_id or str(uuid.uuid4()), attempt_id=uuid.uuid4().hex, size=size)


def noise(size, seed=1):
    return random.Random(seed).randbytes(size)


def drained(reader):
    try:
        return b"".join(iter(lambda: reader.read(MIB), b""))
    finally:
        reader.close()


class LongAttempts:
    """Beside `StoreContract`, whose racing attempts are too short for a driver to have written anything."""

    def test_a_long_attempt_that_is_aborted_spares_one_that_has_committed(self, store, caller, contents):
        first = attempt(caller=caller)
        loser, winner = store.create(first), store.create(attempt(first.image_id, caller=caller))
        loser.write(noise(9 * MIB, 2))
        winner.write(data := noise(7 * MIB))
        url = winner.commit().url
        loser.abort()

        assert drained(store.open(url, Read(caller=caller))) == data
        assert not [each for each in contents() if first.attempt_id in str(each)]

    def test_all_of_the_declared_size_is_not_a_commit(self, store, caller, contents):
        before = contents()
        for size in (MIB // 2, 11 * MIB):
            writer = store.create(attempt(size=size, caller=caller))
            writer.write(noise(size))
            writer.abort()

        assert contents() == before
