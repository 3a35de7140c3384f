"""Saving an image's data as a local file: verified, and whole or not at all."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from glance_core.errors import Invalid, LimitExceeded, StoreUnavailable, is_disk_full, quoted
from glance_core.images.download import download_image
from glance_core.model.image import Image, ImageId
from glance_core.runtime.stream import OnProgress, fan_out, in_chunks, reporting
from glance_core.work.call import Call


def save_image(call: Call, image_id: ImageId, path: os.PathLike[str] | str, progress: OnProgress | None) -> Image:
    target = _checked_target(path)
    unfinished = target.with_name(f".{uuid.uuid4().hex}.partial")
    writing = partial(_writing, path)
    with download_image(call, image_id) as data, ExitStack() as cleanup:
        image, recorded = data.image, data.image.recorded_hash
        digest = hashlib.new(recorded[0], usedforsecurity=False) if recorded else None
        with writing():
            file = unfinished.open("xb")
            cleanup.callback(_discard, file, unfinished)
            with suppress(FileNotFoundError):  # before any data, so that a private file stays private
                shutil.copymode(target, unfinished)

        write = writing()(file.write)
        fan_out(in_chunks(reporting(data, data.length, progress)), [write, digest.update] if digest else [write])
        if image.size not in (None, size := file.tell()):
            raise StoreUnavailable(f"The data of image {image.id} has {size} bytes in place of {image.size}.")
        if digest and recorded and digest.hexdigest() != recorded[1]:
            raise StoreUnavailable(f"The data of image {image.id} is damaged: its {recorded[0]} is not as recorded.")

        with writing():
            file.flush()
            os.fsync(file.fileno())
            file.close()
            unfinished.replace(target)
    return image


@contextmanager
def _writing(path: os.PathLike[str] | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = LimitExceeded if is_disk_full(error) else Invalid
        raise kind(f"{quoted(os.fspath(path))} cannot be written: {error.strerror}.") from error


def _discard(file: BinaryIO, path: Path) -> None:
    for step in (file.close, path.unlink):
        with suppress(OSError):
            step()


def _checked_target(path: os.PathLike[str] | str) -> Path:
    """Return the file that a path names, through any links. A folder or a device must not be replaced by a file."""
    try:
        target = Path(os.path.realpath(path))
        is_special = target.exists() and not target.is_file()
    except (OSError, TypeError, ValueError) as error:
        raise Invalid(f"{quoted(path)} cannot be written: {getattr(error, 'strerror', error)}.") from error
    if is_special or os.fspath(path).endswith(os.sep):
        raise Invalid(f"{quoted(os.fspath(path))} is a folder or a device; give the name of a file.")
    return target
