"""The interface of an index, which holds the hits and times of cached files. The files alone say what is cached."""

from typing import NotRequired, Protocol, TypedDict


class IndexEntry(TypedDict):
    """One cached image, as the API shows it. Times are seconds since 1970."""

    image_id: str
    size: int
    hits: int
    last_accessed: float
    last_modified: float
    id: NotRequired[int]
    checksum: NotRequired[str | None]


class Index(Protocol):
    """Keeps an entry for each cached image. Any call may raise `OSError` or a `GlanceError`."""

    def entries(self) -> list[IndexEntry]: ...

    def add(self, image_id: str, size: int, written_at: float) -> None:
        """Begin an entry with no hits, in place of any that the image has."""

    def count_hit(self, image_id: str) -> bool:
        """Count a download, and set the time of last use. Return whether the image has an entry."""

    def forget(self, image_id: str) -> None: ...
