"""Names resolve through a table here, and refused URLs are only checked, so nothing leaves loopback."""

import base64
import contextlib
import ssl
import subprocess

import pytest

from glance_core import Fetcher, PluginContext, Transport
from glance_core.errors import ConfigError, Invalid, Unavailable
from glance_core.model.redaction import redacted
from tests.support.origin import Origin, reply
from tests.support.programs import need

PUBLIC = "93.184.216.34"
NAMES = {
    "mirror.test": [PUBLIC],
    "internal.test": ["10.1.2.3"],
    "loopback.test": ["127.0.0.1"],
    "other.test": ["127.0.0.1"],
    "mapped.test": ["::ffff:127.0.0.1"],
}


def resolve(host):
    if host not in NAMES:
        raise OSError("no such name")
    return NAMES[host]


@pytest.fixture
def make_fetcher(tmp_path):
    def make(*lines, resolver=resolve):
        (tmp_path / "fetch.conf").write_text("\n".join(["[import_filtering_opts]", *lines]))
        return Fetcher(PluginContext.from_config(tmp_path / "fetch.conf"), resolver)

    return make


@pytest.fixture
def fetcher(make_fetcher):
    return make_fetcher("allowed_hosts = [127.0.0.1, loopback.test, other.test]", "allowed_ports = []")


def body(response):
    with contextlib.closing(response):
        return b"".join(iter(lambda: response.read(1000), b""))


def is_allowed(fetcher, url):
    with contextlib.suppress(Invalid):
        fetcher.check(url)
        return True
    return False


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1", "127.1", "127.0.1", "2130706433", "0x7f000001", "0x7f.1", "0177.0.0.1", "017700000001"),
        *("127.0.0.1.", "127.255.255.254", "0", "0.0.0.0", "0.1.2.3", "[::]", "[::1]", "[0:0:0:0:0:0:0:1]"),
        *("[::ffff:127.0.0.1]", "[::ffff:7f00:1]", "[::127.0.0.1]", "[64:ff9b::7f00:1]", "[2002:7f00:1::]"),
        *("169.254.1.1", "0xa9fe0101", "[::ffff:169.254.1.1]", "[fe80::1]", "[fe80::1%25eth0]", "[fec0::1]"),
        *("10.0.0.1", "172.16.0.1", "192.168.0.1", "100.64.0.1", "192.0.0.192", "[fd00::1]", "[::ffff:10.0.0.1]"),
        *("224.0.0.1", "255.255.255.255", "[ff02::1]", "[64:ff9b:1::1]", "240.0.0.1", "[4000::1]", "[5f00::1]"),
        *("[::1:0:0:1]", "[64:ff9b:2::1]", "[fe00::1]"),
        *("loopback.test", "LOOPBACK.test.", "internal.test", "mapped.test", "unknown.test", ""),
        *("mirror.test@127.0.0.1", "127.0.0.1#@mirror.test", "127.0.0.1\\@mirror.test", "mirror.test\t.x"),
    ],
)
def test_no_spelling_of_an_internal_address_passes(make_fetcher, host):
    assert not is_allowed(make_fetcher(), f"http://{host}/disk")


@pytest.mark.parametrize(
    ("config", "url", "allowed"),
    [
        ("", "http://mirror.test/disk", True),
        ("", "HTTPS://Mirror.Test:443/disk", True),
        ("", f"http://{PUBLIC}/disk", True),
        ("", "http://[2606:2800:220:1::1]/disk", True),
        ("", "http://mirror.test:8080/disk", False),
        ("", "http://mirror.test:0/disk", False),
        ("", "http://mirror.test:99999/disk", False),
        ("", "ftp://mirror.test/disk", False),
        ("", "mirror.test/disk", False),
        ("", None, False),
        ("", "http://mirror.test/" + "a" * 9000, False),
        ("allowed_schemes = []", "file:///etc/passwd", False),
        ("allowed_schemes = [https]", "http://mirror.test/disk", False),
        ("allowed_schemes = []\ndisallowed_schemes = [http]", "http://mirror.test/disk", False),
        ("allowed_ports = []\ndisallowed_ports = [22]", "http://mirror.test:22/", False),
        ("allowed_ports = []\ndisallowed_ports = [22]", "http://mirror.test:23/", True),
        ("allowed_hosts = [internal.test]", "http://internal.test/", True),
        ("allowed_hosts = [internal.test]", "http://mirror.test/", False),
        ("allowed_hosts = [mirror.test]\ndisallowed_hosts = [mirror.test]", "http://mirror.test/", True),
        ("disallowed_hosts = [mirror.test]", "http://MIRROR.test./", False),
        (f"disallowed_hosts = [{PUBLIC}]", "http://mirror.test/", False),
        (f"disallowed_hosts = [{PUBLIC}]", f"http://[::ffff:{PUBLIC}]/", False),
        ("allowed_networks = [10.1.0.0/16]", "http://internal.test/", True),
        ("allowed_networks = [10.1.0.0/16]", "http://10.2.0.1/", False),
        ("allowed_networks = [10.1.0.0/16]", "http://mirror.test/", True),
    ],
)
def test_filtering_options(make_fetcher, config, url, allowed):
    assert is_allowed(make_fetcher(config), url) is allowed


@pytest.mark.parametrize(
    ("config", "url", "option"),
    [
        ("", "http://mirror.test:8080/", "allowed_ports"),
        ("", "http://internal.test/", "allowed_networks"),
        ("allowed_schemes = [https]", "http://mirror.test/", "allowed_schemes"),
        ("allowed_hosts = [internal.test]", "http://mirror.test/", "allowed_hosts"),
        ("allowed_ports = []\ndisallowed_ports = [22]", "http://mirror.test:22/", "disallowed_ports"),
        ("disallowed_hosts = [mirror.test]", "http://mirror.test/", "disallowed_hosts"),
        (f"disallowed_hosts = [{PUBLIC}]", "http://mirror.test/", "disallowed_hosts"),
    ],
)
def test_a_refusal_names_the_option_that_would_allow_the_url(make_fetcher, config, url, option):
    with pytest.raises(Invalid, match=rf"\[import_filtering_opts\] {option}"):
        make_fetcher(config).check(url)


@pytest.mark.parametrize(
    "target", ["/a%2fb%7e?sig=ab%2fc%3d%3D", "/a/./b/../c//d;", "/d?", "/d?acl=[a|b]~{c}^*&q=100%&r=%2f+"]
)
def test_a_url_is_sent_byte_for_byte(fetcher, origin, target):
    proxied = "http://loopback.test:81" + target

    fetcher.open(origin.url + target + "#top").close()
    fetcher.open(origin.redirecting("/latest", origin.url + target)).close()
    fetcher.open(proxied, transport=Transport(proxies={"http": origin.url})).close()

    assert [seen.path for seen in origin.seen] == [target, "/latest", target, proxied]


def test_only_what_cannot_be_sent_is_escaped(fetcher, origin):
    fetcher.open(origin.url + "/dé b%2f100%?a=b c").close()
    fetcher.open(origin.redirecting("/a/latest", "../b%2f?sig=%3d")).close()

    assert [seen.path for seen in origin.seen] == ["/d%C3%A9%20b%2f100%25?a=b%20c", "/a/latest", "/b%2f?sig=%3d"]


@pytest.mark.parametrize(
    ("cookie", "host", "is_sent"),
    [
        ("a=1", "www.site.test", True),
        ("a=1", "cdn.www.site.test", False),
        ("a=1", "cdn.site.test", False),
        ("a=1; Domain=site.test", "cdn.site.test", True),
        ("a=1; Domain=other.test", "other.test", False),
        ("a=1; Domain=test", "other.test", False),
        ("a=1; Path=/private", "www.site.test", False),
        ("a=1; Secure", "www.site.test", False),
        ("a=1; Max-Age=0", "www.site.test", False),
    ],
)
def test_a_cookie_goes_only_where_it_was_set_for(make_fetcher, origin, cookie, host, is_sent):
    fetcher = make_fetcher("allowed_networks = [127.0.0.1/32]", "allowed_ports = []", resolver=lambda _: ["127.0.0.1"])
    headers = {"Location": f"http://{host}:{origin.server_port}/disk", "Set-Cookie": cookie}
    origin.serve("/wall", lambda handler: reply(handler, b"", 302, headers))

    fetcher.open(f"http://www.site.test:{origin.server_port}/wall").close()

    assert [seen.headers["Cookie"] for seen in origin.seen] == [None, "a=1" if is_sent else None]


def test_a_bad_network_is_named(make_fetcher):
    with pytest.raises(ConfigError, match=r"fetch\.conf: \[import_filtering_opts\] allowed_networks"):
        make_fetcher("allowed_networks = [ten]")


def test_the_request_goes_to_the_address_that_was_checked(make_fetcher, origin):
    asked = []
    resolver = lambda host: asked.append(host) or ["127.0.0.2", "127.0.0.1"]  # noqa: E731
    fetcher = make_fetcher("allowed_networks = [127.0.0.1/32]", "allowed_ports = []", resolver=resolver)
    origin.serve("/disk", b"data")

    assert body(fetcher.open(f"http://pinned.test:{origin.server_port}/disk")) == b"data"
    assert asked == ["pinned.test"]
    assert origin.seen[0].headers["Host"] == f"pinned.test:{origin.server_port}"


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_redirects_are_followed(fetcher, origin, status):
    origin.serve("/a/d%C3%A9b%20x", b"data")

    assert body(fetcher.open(origin.redirecting("/a/latest", "déb x".encode().decode("latin-1"), status))) == b"data"


@pytest.mark.parametrize("target", ["http://127.0.0.2:{port}/disk", "file:///etc/passwd", "http://[", "//mapped.test/"])
def test_each_redirect_is_checked_again(fetcher, origin, target):
    first = origin.redirecting("/first", origin.redirecting("/second", target.format(port=origin.server_port)))

    with pytest.raises(Invalid):
        fetcher.open(first)
    assert [seen.path for seen in origin.seen] == ["/first", "/second"]


def test_a_redirect_loop_ends(fetcher, origin):
    with pytest.raises(Unavailable, match="redirects more than"):
        fetcher.open(origin.redirecting("/loop", "/loop"))


def test_secrets_go_only_to_the_urls_own_origin(fetcher, origin):
    port = origin.server_port
    origin.serve("/end", b"data")
    origin.redirecting("/home", f"http://other.test:{port}/end")
    origin.redirecting("/start", "/home")

    body(fetcher.open(f"http://ci:s%40fe@loopback.test:{port}/start", secret_headers={"X-Auth-Token": "token"}))

    basic = "Basic " + base64.b64encode(b"ci:s@fe").decode()
    sent = [(seen.headers["X-Auth-Token"], seen.headers["Authorization"]) for seen in origin.seen]
    assert sent == [("token", basic), ("token", basic), (None, None)]


def test_a_body_that_is_cut_short_raises(fetcher, origin):
    url = origin.serve("/cut", lambda handler: reply(handler, bytes(5000), cut=100))

    with pytest.raises(Unavailable, match=r"download from 127\.0\.0\.1 failed") as caught:
        body(fetcher.open(url + "?signature=s3cret"))
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("header", [b"Server: sound", b"not a header"])
def test_no_log_level_shows_a_urls_query(fetcher, origin, caplog, header):
    caplog.set_level("DEBUG")
    url = origin.serve("/disk", lambda handler: handler.wfile.write(b"HTTP/1.0 200 OK\r\n%b\r\n\r\ndata" % header))

    assert body(fetcher.open(url + "?signature=s3cret")) == b"data"
    assert "s3cret" not in caplog.text


def test_a_silent_server_times_out(make_fetcher, origin):
    fetcher = make_fetcher("allowed_hosts = [127.0.0.1]", "allowed_ports = []", "[import_download]", "timeout = 1")

    with pytest.raises(Unavailable, match="timed out"):
        fetcher.open(origin.serve("/silent", lambda handler: origin.released.wait(30)))


def test_a_proxy_gets_the_name(fetcher, origin):
    origin.serve("http://loopback.test:81/disk", b"through the proxy")

    response = fetcher.open("http://loopback.test:81/disk", transport=Transport(proxies={"http": origin.url}))

    assert body(response) == b"through the proxy"


@pytest.mark.programs
def test_the_certificate_is_checked_against_the_name_and_not_the_pinned_address(fetcher, tmp_path):
    key, certificate = tmp_path / "key.pem", str(tmp_path / "certificate.pem")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=loopback.test"
    files = ["-addext", "subjectAltName=DNS:loopback.test", "-keyout", key, "-out", certificate]
    subprocess.run([need("openssl"), *request.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with contextlib.closing(Origin(tls)) as origin:
        origin.serve("/disk", b"data")
        right, wrong = (f"https://{name}.test:{origin.server_port}/disk" for name in ("loopback", "other"))

        assert body(fetcher.open(right, transport=Transport(ca_file=certificate))) == b"data"
        assert body(fetcher.open(wrong, transport=Transport(verify=False))) == b"data"
        for url, transport in ((wrong, Transport(ca_file=certificate)), (right, None)):
            with pytest.raises(Unavailable, match="certificate is not trusted"):
                fetcher.open(url, transport=transport)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://host/disk.qcow2", "https://host/disk.qcow2"),
        ("https://user:s3cret@host/disk", "https://host/disk"),
        ("https://user:s3/c#ret@host/disk", "https://host/disk"),
        ("https://host/disk?signature=s3cret#sha256=ab", "https://host/disk?***#sha256=ab"),
        ("https://host/disk?key=me@x&signature=s3cret", "https://***"),
        ("https://host/disk#https://host/sums?s3cret", "https://host/disk#https://host/sums?***"),
        pytest.param(
            "https://host/" + "#a://" * 1500 + "?s3cret", "https://host/" + "#a://" * 1500 + "?***", id="long"
        ),
        ("https://a.test/os@v2/disk", "https://a.test/os@v2/disk"),
        ("http://mirror:8080/os@1.2/disk", "http://mirror:8080/os@1.2/disk"),
        ("https://me@x:s3cret@a.test/@me/disk?key=me@x&s3cret", "https://a.test/@me/disk?***"),
        (
            "https://a.test/os@1/disk#sums=https://u:s3cret@b.test/@/S",
            "https://a.test/os@1/disk#sums=https://b.test/@/S",
        ),
        ("https://user:123/s3cret@a.test/disk", "https://a.test/disk"),
        ("https://user:p@ss/s3cret@a.test/disk", "https://a.test/disk"),
        ("not a URL? fine", "not a URL? fine"),
    ],
)
def test_urls_are_shown_without_secrets(url, shown):
    assert redacted(url) == shown
