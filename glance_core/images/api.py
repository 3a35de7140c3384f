"""`session.images`: the public methods. Each use case is a function in the file that its import names."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Unpack
from uuid import UUID

from glance_core.images.create import create_image
from glance_core.images.delete import delete_image
from glance_core.images.download import Download, download_image, probe_download
from glance_core.images.edit import add_tag, edit_image, remove_tag, set_activation, update_image
from glance_core.images.listing import list_images, page_of_images
from glance_core.images.save import save_image
from glance_core.images.upload import upload_image
from glance_core.model.edits import Edit, ImageFields
from glance_core.model.image import Image, ImageId, Status
from glance_core.model.query import Filter, ImageConditions, Page
from glance_core.runtime.stream import OnProgress, Source, opened, reporting
from glance_core.work.admission import in_turn, ingest_memory
from glance_core.work.call import Call


class Images:
    """The images that one caller can reach. An `Image` or a `UUID` does wherever an id does."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def create(
        self,
        /,
        *,
        id: UUID | str | None = None,
        properties: Mapping[str, str | None] | None = None,
        **fields: Unpack[ImageFields],
    ) -> Image:
        """Add a `queued` image.

        The fields are name, disk_format, container_format, visibility, tags, min_disk, min_ram, protected,
        os_hidden and owner, which defaults to the caller's project.
        """
        return create_image(self._call, id, fields, properties or {})

    def get(self, image_id: ImageId) -> Image:
        """Return an image. Raise `NotFound` if there is none, or the caller may not see it."""
        return self._call.shown(self._call.access.image(image_id))

    def page(self, *filters: Filter, marker: ImageId | None = None, **query: Unpack[ImageConditions]) -> Page[Image]:
        """Return one page of the images that meet every condition.

        - A field's name asks for that value: `name="x"` is short for `Filter("name", "eq", "x")`. Hidden
          images are listed only with `os_hidden=True`.
        - `tags` and `properties` must all be present.
        - `visibility` may also be "all". Without it, other projects' community images are left out.
        - `member_status` is that of the images shared with the caller: "accepted", or another, or "all".
        - `sort` is a key such as "name", which ascends, or "size:desc,name", or a list of pairs such as
          `("name", "asc")`. The default is newest first.
        - `limit` is the size of the page, up to the option api_limit_max.
        """
        return page_of_images(self._call, filters, marker, query)

    def list(
        self, *filters: Filter, marker: ImageId | None = None, **query: Unpack[ImageConditions]
    ) -> Iterator[Image]:
        """Iterate over all the images that meet every condition, or the first `limit` of them.

        The other arguments are those of `page`. Images may be deleted on the way.
        """
        return list_images(self._call, filters, marker, query)

    def update(
        self, image_id: ImageId, *, properties: Mapping[str, str] | None = None, **fields: Unpack[ImageFields]
    ) -> Image:
        """Set fields and properties, and leave the others as they are."""
        return update_image(self._call, image_id, fields, properties or {})

    def edit(self, image_id: ImageId, edits: Iterable[Edit]) -> Image:
        """Apply all the edits in order, or none. Edits that others make meanwhile are kept."""
        return edit_image(self._call, image_id, edits)

    def add_tag(self, image_id: ImageId, tag: str) -> Image:
        """Add a tag. One that the image has already is no error."""
        return add_tag(self._call, image_id, tag)

    def remove_tag(self, image_id: ImageId, tag: str) -> Image:
        """Remove a tag. Raise `NotFound` if the image does not have it."""
        return remove_tag(self._call, image_id, tag)

    def deactivate(self, image_id: ImageId) -> Image:
        """Keep the data from everyone but admins."""
        return set_activation(self._call, image_id, "deactivate", Status.DEACTIVATED)

    def reactivate(self, image_id: ImageId) -> Image:
        """Make a deactivated image active again."""
        return set_activation(self._call, image_id, "reactivate", Status.ACTIVE)

    def upload(
        self,
        image_id: ImageId,
        data: Source | os.PathLike[str],
        *,
        size: int | None = None,
        digests: Mapping[str, str] | None = None,
        store: str | None = None,
        progress: OnProgress | None = None,
    ) -> Image:
        """Store the data of a `queued` image, from a `Path`, a binary file, bytes or an iterable of bytes.

        `size` and `digests` (hex, by hashlib name) are verified if given. When this returns the data is
        durable and the image `active`. When it raises, nothing is kept and the image is `queued` again.
        `progress(done, total)` is called on this thread, with a total of None while that is not known.
        """
        call, stores = self._call, self._call.stores.chosen([] if store is None else [store])
        with opened(data, size) as (source, size), in_turn(call, ingest_memory(call, stores, size)):
            source = reporting(source, size, progress)
            return upload_image(call, image_id, source, size=size, digests=digests, store=store)

    def download(
        self, image_id: ImageId, *, offset: int | None = None, length: int | None = None, prefer: Sequence[str] = ()
    ) -> Download:
        """Open the data, or `length` bytes of it from `offset`; a negative offset counts from the end.

        The stores in `prefer` are tried first, then the others by weight. Raise `DataNotFound` if the image
        has no data yet, and `StoreUnavailable` if its data is lost, damaged or out of reach. A range is not verified.
        """
        return download_image(self._call, image_id, offset=offset, length=length, prefer=prefer)

    def probe(self, image_id: ImageId, *, prefer: Sequence[str] = ()) -> Image:
        """Return the image if a download of it would begin, or raise as that would. No data is read."""
        return probe_download(self._call, image_id, prefer)

    def save(self, image_id: ImageId, path: os.PathLike[str] | str, *, progress: OnProgress | None = None) -> Image:
        """Write the data to a file, and return the image.

        The file appears, or replaces an older one, only once it has the recorded size and hash and is on disk. When
        this raises, nothing has changed at `path`. `progress` is as for `upload`.
        """
        return save_image(self._call, image_id, path, progress)

    def delete(self, image_id: ImageId, *, only_if: Callable[[Image], bool] | None = None) -> None:
        """Delete the record and every copy of the data. If a store refuses, the image stays.

        `only_if` is a pure test of the record, in the transaction that begins the delete. False raises `Conflict`.
        """
        delete_image(self._call, image_id, only_if)
