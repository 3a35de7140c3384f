import json
import sys
import tempfile
import textwrap
from contextlib import closing, suppress

import pytest

from glance_core.errors import Invalid, Unavailable
from glance_plugins.sources.keyring import Keyring
from tests.support.gnupg import GnuPG

pytestmark = pytest.mark.programs

A, B = "a" * 64, "b" * 64
LIST, FORGED = f"- a title\n{A}  x-1.img\n".encode(), f"{B}  x-2.img\n".encode()
CLEAR, ARMOURED = ["--clearsign"], ["--detach-sign", "--armor"]


@pytest.fixture(scope="module")
def gpg():
    # The agent's socket needs a short path.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, closing(GnuPG(home)) as gpg:
        gpg.key("ours")
        gpg.key("theirs")
        yield gpg


@pytest.fixture
def read(origin, latest):
    def read(keys, listing=LIST, beside=None, **settings):
        for suffix, data in (beside or {}).items():
            origin.serve(f"/SUMS{suffix}", data)
        return latest("checksums", url=origin.serve("/SUMS", listing) + "?t=1", file="x-*", keys=keys, **settings)

    return read


@pytest.fixture(params=["inline", "detached"])
def signed(request, gpg):
    """A function that returns the list and the files beside it, signed by these keys."""
    if request.param == "inline":
        return lambda *keys, how=(): (gpg.sign(LIST, *keys, how=[*how, *CLEAR]), {})
    return lambda *keys, how=(): (LIST, {".gpg": gpg.sign(LIST, *keys, how=[*how, "--detach-sign"])})


@pytest.mark.parametrize(("suffix", "how"), [(".gpg", ARMOURED), (".sig", ["--detach-sign"]), (".asc", CLEAR)])
def test_the_usual_suffixes_are_tried(gpg, read, suffix, how):
    beside = {".gpg": b"<html>Not found", suffix: gpg.sign(LIST, "ours", how=how)}

    assert read(gpg.public("ours"), beside=beside).digest == A


def test_the_signature_may_be_named(gpg, read):
    keys, beside = gpg.public("ours"), {"-proof": gpg.sign(LIST, "ours"), "-page": b"<html>"}

    assert read(keys, beside=beside, signature="SUMS-proof").digest == A
    with pytest.raises(Invalid, match="not an OpenPGP signature"):
        read(keys, signature="SUMS-page")
    with pytest.raises(Unavailable, match=r"The signature cannot be fetched.* 404"):
        read(keys, signature="SUMS-gone")
    with pytest.raises(Invalid, match=r"signature cannot be fetched.* not allowed"):
        read(keys, signature="http://other.invalid/SUMS.gpg")


def test_a_missing_signature(gpg, read):
    with pytest.raises(Unavailable, match=r"no OpenPGP signature was found.* 404"):
        read(gpg.public("ours"))


def test_one_of_several_keys_and_signatures_is_enough(gpg, read, signed):
    ours, theirs = gpg.public("ours"), gpg.public("theirs")

    for keys in ([theirs, ours], theirs + ours, gpg.public("theirs", "ours")):
        assert read(keys, *signed("ours")).digest == A
    for keys in (ours, theirs):
        assert read(keys, *signed("theirs", "ours")).digest == A


def test_keys_as_people_paste_them(gpg, read):
    key, listing = gpg.public("ours"), gpg.sign(LIST, "ours", how=CLEAR)
    commented = gpg.run("--armor", "--comment", "see https://x.invalid", "--export", "ours").decode()

    for keys in (textwrap.indent(key, "  "), f"pub ed25519\n{commented}".replace("\n", "\r\n"), " ".join(key.split())):
        assert read(keys, listing).digest == A


def test_a_wrong_key(gpg, read, signed):
    with pytest.raises(Invalid, match=r"made by the key [0-9A-F]{40}, which is not among the source's keys"):
        read(gpg.public("ours"), *signed("theirs"))


def test_a_changed_list(gpg, read, signed):
    listing, beside = signed("ours")

    with pytest.raises(Invalid, match=r"the text is not what the key \w+ signed"):
        read(gpg.public("ours"), listing.replace(A.encode(), B.encode()), beside)


def test_only_signed_text_is_read(gpg, read):
    keys, listing = gpg.public("ours"), gpg.sign(LIST, "ours", how=CLEAR)

    assert read(keys, FORGED + listing + FORGED).digest == A
    assert read(keys, listing + gpg.sign(FORGED, "theirs", how=CLEAR)).digest == A
    assert read(keys, listing.replace(b"\n\n", b"\nComment: " + FORGED + b"\n", 1)).digest == A
    assert read(keys, b"\xef\xbb\xbf" + listing.replace(b"\n", b"\r\n")).digest == A
    assert read(keys, FORGED, {".asc": listing}).digest == A


def test_no_damage_to_a_signature_escapes_as_another_error(gpg):
    keyring, signature = Keyring(gpg.public("ours")), gpg.sign(LIST, "ours")

    for index, byte in enumerate(signature):
        with suppress(Invalid):
            assert keyring.verified(LIST, signature[:index] + bytes([byte ^ 0x55]) + signature[index + 1 :]) == LIST
        with pytest.raises(Invalid):
            keyring.verified(LIST, signature[:index])


def test_a_compressed_message_is_not_unpacked(gpg, read):
    with pytest.raises(Invalid, match="not an OpenPGP signature"):
        read(gpg.public("ours"), beside={".gpg": gpg.sign(LIST, "ours", how=["--sign"])}, signature="SUMS.gpg")


def test_a_key_that_has_expired_since_it_signed(gpg, read, signed, request):
    key = gpg.key(request.node.name, expires="10d")

    with pytest.raises(Invalid, match=f"the key {key} expired on 2020-01-11"):
        read(gpg.public(key), *signed(key))


@pytest.mark.parametrize("reason", [pytest.param("1", id="compromised"), pytest.param("2", id="superseded")])
def test_a_key_that_was_revoked_since_it_signed(gpg, read, signed, request, reason):
    key = gpg.key(request.node.name)
    files, old_copy = signed(key), gpg.public(key)
    gpg.edit(key, "revkey", "y", reason, "", "y", on="20210101")

    with pytest.raises(Invalid, match=f"the key {key} is revoked"):
        read([gpg.public(key), old_copy], *files)


@pytest.mark.parametrize(
    ("answers", "cause"), [(["expire", "1d"], "expired on 2021-01-02"), (["revkey", "y", "2", "", "y"], "is revoked")]
)
def test_a_subkey_lapses_by_itself(gpg, read, request, answers, cause):
    key = gpg.key(request.node.name, usage="cert")
    gpg.run("--quick-add-key", key, "ed25519", "sign", "never")
    listing = gpg.sign(LIST, key, how=CLEAR)
    assert read(gpg.public(key), listing).digest == A

    gpg.edit(key, "key 1", *answers, on="20210101")

    with pytest.raises(Invalid, match=cause):
        read(gpg.public(key), listing)


def test_sha1_may_bind_a_key_but_not_sign_a_list(gpg, read):
    key = gpg.key("old", "--cert-digest-algo", "SHA1", algorithm="rsa2048")

    assert read(gpg.public(key), beside={".gpg": gpg.sign(LIST, key)}).digest == A
    with pytest.raises(Invalid, match="weak"):
        read(gpg.public(key), beside={".gpg": gpg.sign(LIST, key, how=["--digest-algo", "SHA1", "--detach-sign"])})


def test_a_signed_simplestreams_feed(gpg, origin, latest):
    versions = {"1": {"items": {"disk1.img": {"path": "x.img", "sha256": A}}}}
    feed = gpg.sign(json.dumps({"products": {"p": {"versions": versions}}}, indent=1).encode(), "ours", how=CLEAR)
    settings = {"url": origin.serve("/streams/v1/download.sjson", feed), "product": "p"}

    assert latest("simplestreams", **settings).digest == A
    assert latest("simplestreams", **settings, keys=gpg.public("ours")).digest == A
    with pytest.raises(Invalid, match="not among the source's keys"):
        latest("simplestreams", **settings, keys=gpg.public("theirs"))


def test_a_private_key_is_refused_and_not_shown(gpg, read):
    private = gpg.run("--armor", "--export-secret-keys", "ours").decode()

    for keys in (private, [gpg.public("theirs"), private], private.replace("PRIVATE", "PUBLIC")):
        with pytest.raises(Invalid, match=r"^The source's keys hold a private key. Give only public keys, [a-z -]+\.$"):
            read(keys)


def test_what_is_no_key_is_refused(gpg, read, origin):
    key = gpg.public("ours")
    signature = gpg.sign(LIST, "ours", how=ARMOURED).decode().replace("SIGNATURE", "PUBLIC KEY BLOCK")

    for keys in ("", [], False, {"a": key}, [key, 7], [key, "ABCD1234"], key[:150], "\ud800", signature, key * 999):
        with pytest.raises(Invalid, match=r"ASCII-armoured OpenPGP public key|larger than 256 KiB"):
            read(keys)
    assert origin.seen == []


def test_keys_need_the_extra(gpg, read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pysequoia", None)

    with pytest.raises(Invalid, match=r"lacks glance-core\[openpgp\]"):
        read(gpg.public("ours"))
    assert read(None).digest == A
