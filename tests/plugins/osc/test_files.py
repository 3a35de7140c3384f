import base64

import pytest
from osc_lib.exceptions import CommandError

from glance_plugins.osc.files import MAX_BYTES, json_object, public_keys

KEY = "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nmDMEZQ==\n=abcd\n-----END PGP PUBLIC KEY BLOCK-----\n"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "my file").write_bytes(data)
        return str(tmp_path / "my file")

    return save


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_are_read_as_editors_save_them(saved, encoding, line_end):
    def written(text):
        return saved(text.replace("\n", line_end).encode(encoding))

    assert json_object("--source", "@" + written('{\n"file": "é"\n}\n')) == {"file": "é"}
    assert public_keys("--key", written(f"Our clé:\n{KEY}\nand the next\n{KEY}")) == [KEY, KEY]


def test_a_binary_key_is_armored(saved):
    (armored,) = public_keys("--key", saved(packets := b"\x99" + bytes(range(256))))

    assert base64.b64decode("".join(armored.splitlines()[2:-2])) == packets


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(b"", "holds no OpenPGP public key", id="empty"),
        pytest.param(b"<html>Not found</html>", "holds no OpenPGP public key", id="web page"),
        pytest.param(b"\0\0\0\x20\x01\x01\0\x02KBXf", "holds no OpenPGP public key", id="keybox"),
        pytest.param((KEY + KEY[:50]).encode(), "is cut short", id="cut"),
        pytest.param((KEY + KEY.replace("PUBLIC", "PRIVATE")).encode("utf-16"), "secret key", id="with the secret"),
        pytest.param(b"\x95\x01\x00", "secret key", id="binary secret"),
        pytest.param(bytes(MAX_BYTES + 1), "is larger than 1 MiB", id="a disk"),
    ],
)
def test_a_file_that_is_no_public_key_is_refused_by_name(saved, data, cause):
    with pytest.raises(CommandError, match=f"^--key .*/my file .*{cause}"):
        public_keys("--key", saved(data))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(b'{\n"url": "http://u:secret@h",}', "is not JSON .*line 2", id="comma"),
        pytest.param(b'["secret"]', "must be a JSON object", id="list"),
        pytest.param(b'{"a": NaN}', "JSON cannot carry", id="NaN"),
        pytest.param(b'{"a": "\\ud800"}', "JSON cannot carry", id="surrogate"),
        pytest.param(b"[" * 100_000, "JSON cannot carry", id="deep"),
        pytest.param('{"a": "é"}'.encode("cp1252"), "is not text in UTF-8 or UTF-16", id="code page"),
    ],
)
def test_a_file_that_is_no_json_object_is_refused_by_name(saved, data, cause):
    with pytest.raises(CommandError, match=f"^--source @.*/my file .*{cause}") as refusal:
        json_object("--source", "@" + saved(data))

    assert "secret" not in str(refusal.value)


def test_a_missing_file_or_a_missing_at_sign_is_named(tmp_path):
    with pytest.raises(CommandError, match="absent cannot be read: No such file"):
        public_keys("--key", str(tmp_path / "absent"))
    with pytest.raises(CommandError, match="write @FILE"):
        json_object("--source", "source.json")
