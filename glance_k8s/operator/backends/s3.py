"""An S3 store, with its keys in a Secret."""

from collections.abc import Mapping
from typing import Any

from glance_k8s.operator import SecretKey, StoreNeeds, StoreSpec
from glance_k8s.operator.backends import OBJECT_NAME

_SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "required": ["host", "bucket", "credentialsSecretRef"],
    "properties": {
        "host": {"type": "string", "maxLength": 500, "pattern": r"^https?://[^\s@/?#]+(/[^\s@?#]*)?\Z"},
        "bucket": {"type": "string", "pattern": r"^[-._A-Za-z0-9]{1,255}\Z"},
        "region": {"type": "string", "pattern": r"^[-._A-Za-z0-9]{1,63}\Z"},
        "bucketURLFormat": {"enum": ["auto", "path", "virtual"]},
        "credentialsSecretRef": {
            "type": "object",
            "additionalProperties": False,
            "required": ["name"],
            "properties": {"name": OBJECT_NAME},
        },
    },
}
_OPTIONS = {
    "host": "s3_store_host",
    "bucket": "s3_store_bucket",
    "region": "s3_store_region_name",
    "bucketURLFormat": "s3_store_bucket_url_format",
}


class S3Backend:
    schema: Mapping[str, Any] = _SCHEMA

    def needs(self, store: StoreSpec, /) -> StoreNeeds:
        secret = store.settings["credentialsSecretRef"]["name"]
        return StoreNeeds(
            options={
                **{option: store.settings[name] for name, option in _OPTIONS.items() if name in store.settings},
                "s3_store_access_key": SecretKey(secret, "access-key-id"),
                "s3_store_secret_key": SecretKey(secret, "secret-access-key"),
            }
        )
