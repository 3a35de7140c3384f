"""Running one use case in a process that kills or freezes itself at a chosen step.

A step is the moment before a write to the database, or before a file is made, linked, moved or removed.
"""

import contextlib
import importlib.metadata
import itertools
import multiprocessing
import os
import signal
import sys

from glance_core import Glance
from glance_core.errors import GlanceError
from glance_plugins.sql import Database

# Once, in the server that forks the processes.
for entry in importlib.metadata.distribution("glance-core").entry_points:
    if entry.group.startswith("glance_core.") and entry.name != "s3":
        entry.load()
importlib.import_module("sqlalchemy.dialects.sqlite")

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__])


def work(session, name, image_id, data, url):
    """Do it, and wait for its end."""
    match name:
        case "upload":
            session.images.upload(image_id, data)
        case "stage":
            session.imports.stage(image_id, data)
        case "delete":
            session.images.delete(image_id)
        case "remove":
            session.locations.remove(image_id, "store2")
        case "task":
            properties = {"id": image_id, "disk_format": "raw"}
            session.tasks.wait(session.tasks.create("import", {"import_from": url, "image_properties": properties}).id)
        case _:
            session.tasks.wait(session.imports.start(image_id, name, {"uri": url}, all_stores=True).id)


@contextlib.contextmanager
def interrupted(etc, step, how, *arguments):
    """Yield whether the work reached that step. A frozen process goes on to its end when the block is left."""
    receiver, sender = _FORKS.Pipe(duplex=False)
    process = _FORKS.Process(target=_run, args=[etc, step, how, sender, *arguments], daemon=True)
    process.start()
    sender.close()
    try:
        was_reached = receiver.poll(30) and receiver.recv()
        if how == signal.SIGKILL or not was_reached:
            process.join(30)
        else:
            while _state(process.pid) != "T":
                assert process.is_alive()
        yield was_reached
        if process.is_alive():
            os.kill(process.pid, signal.SIGCONT)
        process.join(30)
        assert process.exitcode == (-signal.SIGKILL if how == signal.SIGKILL and was_reached else 0)
    finally:
        process.kill()


def _state(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(") ")[2][0]


def _run(etc, step, how, sender, *arguments):
    steps, write = itertools.count(), Database.write

    def pass_a_step():
        if next(steps) == step:
            sender.send(True)
            signal.raise_signal(how)

    def write_after_a_step(database, statements, **options):
        pass_a_step()
        return write(database, statements, **options)

    def on_audit(event, details):
        if event in ("os.link", "os.remove", "os.rename") or (event == "open" and details[1] == "x"):
            pass_a_step()

    with Glance.from_config(etc) as glance, contextlib.suppress(GlanceError):
        Database.write = write_after_a_step
        sys.addaudithook(on_audit)
        work(glance.as_admin(), *arguments)
    sender.send(False)
