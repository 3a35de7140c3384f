"""Errors that several parts raise. Their messages reach users; what the cluster said goes in a note, for the log."""

from glance_core.errors import AlreadyStored, StoreFull, StoreUnavailable


def is_over_quota(message: str) -> bool:
    """Return whether a message from Kubernetes says that a ResourceQuota or a LimitRange is exceeded."""
    return "exceeded quota" in message or "maximum storage usage" in message


def full(details: str) -> StoreFull:
    error = StoreFull("The CSI store has no room: a quota or limit of its namespace would be exceeded.")
    error.add_note(details)
    return error


def deleted_meanwhile() -> StoreUnavailable:
    return StoreUnavailable("The CSI store's volume was deleted during the upload.")


def already_stored(image_id: str) -> AlreadyStored:
    return AlreadyStored(f"The CSI store already holds data for image {image_id}.")
