"""What the S3 store decides with no server."""

import subprocess
import sys

import pytest

from glance_core import PluginContext
from glance_core.errors import ConfigError
from glance_plugins.stores.s3 import S3Store
from glance_plugins.stores.s3.client import new_client
from glance_plugins.stores.s3.multipart import LARGEST_REQUEST, MOST_PARTS, part_size
from glance_plugins.stores.s3.options import MIB, Options
from tests.support.config import write_config
from tests.support.s3 import store_options


@pytest.fixture
def context(tmp_path):
    def context(**options):
        return PluginContext.from_config(write_config(tmp_path, {"DEFAULT": store_options(9000, "images", **options)}))

    return context


@pytest.mark.parametrize(
    ("url", "owned"),
    [
        ("s3://s3.test:9000/images/id", True),
        ("s3+https://S3.test:9000/images/id", True),
        ("s3+http://key:se/cr+et@s3.test:9000/images/id", True),
        ("s3://s3.test/images/id", False),
        ("s3://s3.test:9000@other.test/images/id", False),
        ("s3://s3.test:9000/images/id@other.test/images/id", False),
        ("s3://s3.test:9000/images2/id", False),
        ("s3://s3.test:9000/other/images/id", False),
        ("s3://s3.test:9000/images/../other/id", False),
        ("s3://s3.test:9000/images/..", False),
        ("s3://s3.test:9000/images/", False),
        ("s3://s3.test:9000/images/id?acl", False),
        ("s3://s3.test:9000/images/id\n", False),
        ("http://s3.test:9000/images/id", False),
    ],
)
def test_owns_only_its_host_and_bucket(context, url, owned):
    assert S3Store(context(host="s3.test:9000")).owns(url) is owned


@pytest.mark.parametrize(
    ("host", "url", "region"),
    [
        ("s3.test", "s3://s3.test/images/id", "us-east-1"),
        ("http://[::1]:9000/", "s3://[::1]:9000/images/id", "us-east-1"),
        ("https://s3.test/gateway", "s3+https://s3.test/gateway/images/id", "us-east-1"),
        ("https://s3-eu-west-1.amazonaws.com", "s3+https://s3-eu-west-1.amazonaws.com/images/id", "eu-west-1"),
        ("s3.cn-north-1.amazonaws.com.cn", "s3://s3.cn-north-1.amazonaws.com.cn/images/id", "cn-north-1"),
    ],
)
def test_the_host_gives_the_url_and_the_region(context, host, url, region):
    options = Options.read(context(host=host))

    assert (options.address.url("id"), options.region) == (url, region)
    assert S3Store(context(host=host)).owns(url)


@pytest.mark.parametrize(
    ("host", "region", "endpoint"),
    [
        ("https://s3-us-east-1.amazonaws.com", "", "https://s3.us-east-1.amazonaws.com"),
        ("S3-eu-north-1.amazonaws.com:80/", "", "http://s3.eu-north-1.amazonaws.com"),
        ("https://s3-cn-north-1.amazonaws.com.cn", "", "https://s3.cn-north-1.amazonaws.com.cn"),
        ("https://s3-eu-west-1.amazonaws.com", "eu-west-1", "https://s3-eu-west-1.amazonaws.com"),
        ("https://s3.dualstack.eu-west-1.amazonaws.com", "", "https://s3.dualstack.eu-west-1.amazonaws.com"),
        ("https://s3.amazonaws.com", "", "https://s3.amazonaws.com"),
        ("s3-eu-west-1.amazonaws.com.test:9000", "", "http://s3-eu-west-1.amazonaws.com.test:9000"),
    ],
)
def test_glances_names_for_amazons_regions_stay_in_locations_but_are_not_contacted(context, host, region, endpoint):
    options = Options.read(context(host=host, region_name=region))

    assert new_client(options).meta.endpoint_url == endpoint  # making a client sends nothing
    assert f"//{host.rpartition('//')[2].strip('/')}/images/" in options.address.url("id")


@pytest.mark.parametrize(
    "options",
    [
        {"host": None},
        {"host": "ftp://s3.test"},
        {"host": "https://key:hidden@s3.test"},
        {"access_key": None},
        {"access_key": "hidden key"},
        {"secret_key": ""},
        {"bucket": None},
        {"bucket": "a/b"},
        {"bucket": "Not_DNS", "bucket_url_format": "virtual"},
        {"bucket_url_format": "sideways"},
        {"region_name": "the moon"},
        {"large_object_size": -1},
        {"large_object_chunk_size": 4},
        {"thread_pools": 0},
        {"cacert": "/dev/null/ca.pem"},
        {"request_checksum_calculation": "always"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(context, options):
    with pytest.raises(ConfigError, match=rf"\[DEFAULT\] s3_store_{next(iter(options))}: ") as failure:
        S3Store(context(**options))
    assert "hidden" not in str(failure.value)


def test_a_missing_boto3_names_the_extra(context, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)

    with pytest.raises(ConfigError, match=r"glance-core\[s3\]"):
        S3Store(context())


def test_the_options_need_no_boto3():
    script = "import sys; sys.modules.update(boto3=None, botocore=None); from glance_plugins.stores.s3 import OPTS"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("configured", [5 * MIB, 10 * MIB, LARGEST_REQUEST])
@pytest.mark.parametrize("total", [None, (4 << 40) + 1])
def test_terabytes_fit_in_the_parts_that_s3_allows(configured, total):
    sizes = [part_size(configured, total, sent) for sent in range(MOST_PARTS)]

    assert sum(sizes) > 4 << 40
    assert configured <= min(sizes) <= max(sizes) <= LARGEST_REQUEST
