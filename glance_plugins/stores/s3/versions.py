"""Freeing an object's data in a versioned bucket, where a delete only hides it behind a marker."""

from glance_core import get_logger
from glance_core.errors import GlanceError
from glance_plugins.stores.s3.bucket import Answer, Bucket
from glance_plugins.stores.s3.failures import Refused

LOG = get_logger(__name__)
_UNVERSIONED = "null"  # the id of what was written while versioning was off


def remove_hidden_version(bucket: Bucket, key: str, head: Answer, deleted: Answer) -> None:
    """Remove the version that `head` saw, if the delete that answered `deleted` has left it.

    It needs no fence, since no later write has that version's id. The marker stays, or an older version would reappear.
    """
    version = head.get("VersionId", _UNVERSIONED)
    # While versioning is suspended, MinIO does not say that it has left a marker.
    is_left = version != _UNVERSIONED or deleted.get("DeleteMarker")
    if not is_left or deleted.get("VersionId", _UNVERSIONED) == version:
        return
    try:
        if not _expires_old_versions(bucket, key):
            bucket.call("delete_object", "delete the old version", Key=key, VersionId=version)
    except GlanceError as error:
        LOG.warning(
            "The data of %s stays in the bucket as version %s. Removing it takes the right s3:DeleteObjectVersion, "
            "and no object lock. %s",
            *(key, version, error),
        )


def _expires_old_versions(bucket: Bucket, key: str) -> bool:
    """Return whether the operator has said, by a rule that we may read, for how long old versions are to be kept."""
    try:
        rules = bucket.call("get_bucket_lifecycle_configuration", "read its bucket's lifecycle rules").get("Rules", ())
    except Refused as refusal:
        if refusal.status not in (403, 404, 405, 501):
            raise
        return False
    return any(
        rule.get("Status") == "Enabled" and "NoncurrentVersionExpiration" in rule and key.startswith(_prefix_of(rule))
        for rule in rules
    )


def _prefix_of(rule: Answer) -> str:
    chosen = rule.get("Filter", rule)
    return str(chosen.get("And", chosen).get("Prefix", ""))
