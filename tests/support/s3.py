"""Real S3 servers, SeaweedFS and MinIO, on loopback."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

from tests.support.processes import Daemon, free_port, listens
from tests.support.programs import absent, need, tool

try:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
except ImportError:
    boto3 = None

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

ACCESS_KEY, SECRET_KEY = "GLANCETESTACCESS", "top/secret+of/the+tests"
SMALL_PARTS = {"large_object_size": 0, "large_object_chunk_size": 5}
READER_KEY = "GLANCETESTREADER"  # with the same secret, and no right to write
_PARTS = ("master", "volume", "filer", "s3")
_LISTENERS = [f"{part}.port{kind}" for part in _PARTS for kind in ("", ".grpc")]


def store_options(port, bucket, /, **options):
    """A store's section of the config. The names in `options` lack the prefix s3_store_."""
    own = {"host": f"http://127.0.0.1:{port}", "bucket": bucket, "access_key": ACCESS_KEY, "secret_key": SECRET_KEY}
    return {f"s3_store_{name}": value for name, value in (own | options).items()}


def _client(port, access_key):
    if boto3 is None:
        absent("boto3")
    return boto3.client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{port}",
        region_name="us-east-1",
        aws_access_key_id=access_key,
        aws_secret_access_key=SECRET_KEY,
        config=Config(retries={"total_max_attempts": 1}, proxies={}, defaults_mode="legacy"),
    )


class SeaweedFS:
    def __init__(self, folder):
        tools = Path(os.environ.get("GLANCE_TEST_TOOLS") or Path(sys.prefix, "tools"))
        weed = need("weed", tools / "seaweedfs" / "bin")
        free = set()
        while len(free) < len(_LISTENERS):
            free.add(free_port())
        ports = dict(zip(_LISTENERS, free, strict=True))
        self.port, self._ports = ports["s3.port"], ports
        self.client = _client(self.port, ACCESS_KEY)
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


class MinIO:
    """Its users have one secret. ACCESS_KEY has the rights that the manual names, and `client` has all."""

    LEAST_KEY = "GLANCETESTLEAST"  # with the rights that Glance needs
    _OF_GLANCE = ("ListBucket", "GetObject", "PutObject", "DeleteObject", "AbortMultipartUpload")
    _ADVISED = ("ListBucketMultipartUploads",)

    def __init__(self, folder):
        self.port, self._folder = free_port(), folder
        self.client = _client(self.port, "root")
        # It would ask its makers for updates.
        offline = dict.fromkeys(("MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"), "off")
        root = {"MINIO_ROOT_USER": "root", "MINIO_ROOT_PASSWORD": SECRET_KEY}
        self._environment = {"HOME": str(folder), "PATH": os.defpath, "MINIO_CI_CD": "on", **offline, **root}
        command = [tool("minio", "minio"), "server", "--quiet", f"--address=127.0.0.1:{self.port}", folder / "data"]
        self.daemon = Daemon(command, folder / "log", self._answers, cwd=folder, env=self._environment)
        try:
            self._mc("alias", "set", "here", f"http://127.0.0.1:{self.port}", "root", SECRET_KEY, "--api=s3v4")
            self._add_user(ACCESS_KEY, Allow=self._OF_GLANCE + self._ADVISED)
            self._add_user(self.LEAST_KEY, Allow=self._OF_GLANCE)
        except BaseException:
            self.close()
            raise

    def close(self):
        self.daemon.stop(signal.SIGKILL)

    def new_bucket(self, *, versioned=False):
        self.client.create_bucket(Bucket=(name := f"glance-{uuid.uuid4().hex[:12]}"))
        if versioned:
            self.client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
        return name

    def contents(self, bucket):
        """(key, id) for each object, and for each unfinished multipart upload."""
        versions = self.client.list_object_versions(Bucket=bucket).get("Versions", [])
        keys = {each["Key"] for each in self.client.list_multipart_uploads(Bucket=bucket).get("Uploads", [])}
        answers = [self.client.list_multipart_uploads(Bucket=bucket, Prefix=key) for key in keys]  # of this bucket
        uploads = {(each["Key"], each["UploadId"]) for answer in answers for each in answer.get("Uploads", [])}
        return {(each["Key"], each["VersionId"]) for each in versions if each["IsLatest"]} | uploads

    def _add_user(self, name, **rights):
        statements = [
            {"Effect": effect, "Action": [f"s3:{each}" for each in actions], "Resource": ["arn:aws:s3:::*"]}
            for effect, actions in rights.items()
        ]
        (self._folder / "policy.json").write_text(json.dumps({"Version": "2012-10-17", "Statement": statements}))
        self._mc("admin", "policy", "create", "here", name, "policy.json")
        self._mc("admin", "user", "add", "here", name, SECRET_KEY)
        self._mc("admin", "policy", "attach", "here", name, f"--user={name}")

    def _mc(self, *words):
        command = [tool("minio", "mc"), "--quiet", "--config-dir=mc", *words]
        done = subprocess.run(command, cwd=self._folder, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def _answers(self):
        with contextlib.suppress(BotoCoreError, ClientError):
            return listens(self.port) and self.client.list_buckets()
