"""A real S3 server, SeaweedFS, on loopback."""

import contextlib
import json
import os
import signal
import sys
import uuid
from pathlib import Path

from tests.support.processes import Daemon, free_port, listens
from tests.support.programs import absent, need

try:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
except ImportError:
    boto3 = None

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

ACCESS_KEY, SECRET_KEY = "GLANCETESTACCESS", "top/secret+of/the+tests"
READER_KEY = "GLANCETESTREADER"  # with the same secret, and no right to write
_PARTS = ("master", "volume", "filer", "s3")
_LISTENERS = [f"{part}.port{kind}" for part in _PARTS for kind in ("", ".grpc")]


def store_options(port, bucket, /, **options):
    """A store's section of the config. The names in `options` lack the prefix s3_store_."""
    own = {"host": f"http://127.0.0.1:{port}", "bucket": bucket, "access_key": ACCESS_KEY, "secret_key": SECRET_KEY}
    return {f"s3_store_{name}": value for name, value in (own | options).items()}


class SeaweedFS:
    def __init__(self, folder):
        tools = Path(os.environ.get("GLANCE_TEST_TOOLS") or Path(sys.prefix, "tools"))
        weed = need("weed", tools / "seaweedfs" / "bin")
        if boto3 is None:
            absent("boto3")
        free = set()
        while len(free) < len(_LISTENERS):
            free.add(free_port())
        ports = dict(zip(_LISTENERS, free, strict=True))
        self.port, self._ports = ports["s3.port"], ports
        self.client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            region_name="us-east-1",
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
            config=Config(retries={"total_max_attempts": 1}, proxies={}, defaults_mode="legacy"),
        )
        user = {
            "name": "glance",
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        reader = {
            "name": "reader",
            "credentials": [{"accessKey": READER_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Read", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [user, reader]}))
        command = [
            *(weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-master.peers=none", "-master.volumeSizeLimitMB=1024", "-volume.max=500", "-volume.minFreeSpace=0"),
            *("-s3", "-s3.config=s3.json", "-s3.iam=false", "-s3.port.iceberg=0"),
            *("-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        self.bucket = "images"
        environment = {"HOME": str(folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        self.daemon = Daemon(command, folder / "log", self._takes_data, cwd=folder, env=environment)

    def close(self):
        self.daemon.stop(signal.SIGKILL)
        for part in _PARTS:  # no flag moves these
            Path(f"/tmp/seaweedfs-{part}-grpc-{self._ports[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)

    def new_bucket(self):
        self.client.create_bucket(Bucket=(name := f"glance-{uuid.uuid4().hex[:12]}"))
        return name

    def contents(self, bucket):
        """The keys of the objects, and (key, id) for each unfinished multipart upload."""
        objects = self.client.list_objects_v2(Bucket=bucket).get("Contents", [])
        uploads = self.client.list_multipart_uploads(Bucket=bucket).get("Uploads", [])
        return {each["Key"] for each in objects} | {(each["Key"], each["UploadId"]) for each in uploads}

    def _takes_data(self):
        if not listens(self.port):
            return None
        with contextlib.suppress(BotoCoreError, ClientError):
            self.client.create_bucket(Bucket=self.bucket)
        with contextlib.suppress(BotoCoreError, ClientError):
            # A new server takes one write, then holds the next until it is 15 s old.
            return [self.client.put_object(Bucket=self.bucket, Key="probe", Body=b"data") for _ in range(2)]
