"""Making a boto3 client that obeys the store's options and nothing else."""

import logging
import os
from functools import partial
from typing import Any

from glance_core.errors import ConfigError
from glance_plugins.stores.s3.expiry import sign_with_expiry
from glance_plugins.stores.s3.options import Options

CONNECT_SECONDS = 30  # urllib3 applies this to each send, too
READ_SECONDS = 60
ATTEMPTS = 3
_IDLE_CONNECTIONS = 64

# Each is (key in ~/.aws/config, environment variable, default, conversion).
_NO_AMBIENT_SETTINGS = {
    "profile": (None, None, None, None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
    "csm_enabled": (None, None, False, None),
}


def require_boto3() -> None:
    try:
        import boto3  # noqa: F401
    except ImportError:
        raise ConfigError("the s3 store needs boto3: install glance-core[s3]") from None
    # Its debug lines show the access key and signed headers. An operator can still ask for them by name.
    if (log := logging.getLogger("botocore")).level == logging.NOTSET:
        log.setLevel(logging.WARNING)


def new_client(options: Options) -> Any:
    import boto3
    import botocore.config
    import botocore.session

    config = botocore.config.Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=READ_SECONDS,
        retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
        max_pool_connections=max(_IDLE_CONNECTIONS, options.parts_in_flight),
        s3={"addressing_style": options.addressing},
        signature_version="s3v4",
        request_checksum_calculation=options.request_checksums,
        response_checksum_validation=options.response_checksums,
        defaults_mode="legacy",  # "auto", from the environment, would ask the instance metadata service
        proxies={},
        use_dualstack_endpoint=False,
        use_fips_endpoint=False,
    )
    session = boto3.Session(botocore_session=botocore.session.Session(session_vars=_NO_AMBIENT_SETTINGS))
    client = session.client(
        "s3",
        endpoint_url=options.endpoint,
        region_name=options.region,
        aws_access_key_id=options.access_key,
        aws_secret_access_key=options.secret_key,
        verify=options.ca_file,
        config=config,
    )
    client.meta.events.register("before-send.s3.DeleteObject", partial(sign_with_expiry, options))
    return client
