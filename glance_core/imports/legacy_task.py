"""The older kind of import, POST /v2/tasks: a task that creates its image and uploads to it from a URL."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from glance_core.errors import Invalid, quoted
from glance_core.fetch.downloader import Downloader
from glance_core.images.create import create_image
from glance_core.images.upload import upload_image
from glance_core.model import edits
from glance_core.model.lease import Work
from glance_core.model.task import Task
from glance_core.work.call import Call
from glance_core.work.task_runner import Progress, new_task, run_in_background, save_task


def start_legacy_task(call: Call, kind: str, request: Mapping[str, Any]) -> Task:
    call.access.require_writer()
    call.access.require("tasks_api_access", {})
    if kind != "import":
        raise Invalid(f"Only a task of type import can be created, not one of type {quoted(kind)}.")
    if not isinstance(request, Mapping) or not isinstance(request.get("image_properties"), Mapping):
        raise Invalid("The input needs import_from, and an object as image_properties.")
    downloader = call.assembly.context.shared(Downloader)
    downloader.check(url := request.get("import_from"))
    properties = dict(request["image_properties"])
    image_id = properties.pop("id", None)
    fields = {name: properties.pop(name) for name in edits.FIELDS if name in properties}
    fields = {"disk_format": "qcow2", "container_format": "bare", **fields}

    def run(progress: Progress) -> None:
        with closing(downloader.open(str(url), progress.advance)) as file:
            image = create_image(call, image_id, fields, properties)
            hold.save(replace(hold.lease, image_id=image.id))
            upload_image(call, image.id, progress.watching(file, file.size), size=file.size)

    task = new_task(call, kind, None, request)
    hold = save_task(call, task, Work.TASK)
    run_in_background(call, task, hold, run)
    return task
