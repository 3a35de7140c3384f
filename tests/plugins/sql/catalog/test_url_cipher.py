"""Encrypting location URLs with metadata_encryption_key."""

import pytest

from glance_core.errors import ConfigError
from glance_plugins.sql.catalog.url_cipher import UrlCipher

KEY = "0123456789abcdef"
FROM_GLANCE = "-NOIdM0aYPDFEWsgtVUA1rjHcD7nEm1XGwD1diY5UQuQhnaaB1EtOEwVVc5FpOzZ"


@pytest.fixture
def cipher(make_glance_plugin):
    return make_glance_plugin(UrlCipher, metadata_encryption_key=KEY)


def test_a_url_that_glance_encrypted_is_read(cipher):
    assert cipher.decrypt(FROM_GLANCE) == "file:///images/disk"


@pytest.mark.parametrize("text", ["file:///from/before/the/key", "AAAA", "", "A" * 64])
def test_text_that_the_key_did_not_encrypt_is_left_alone(cipher, text):
    assert cipher.decrypt(text) == text


def test_what_a_wrong_key_cannot_read_is_written_back_unchanged(make_glance_plugin):
    wrong = make_glance_plugin(UrlCipher, metadata_encryption_key="x" * 16)

    assert wrong.encrypt(wrong.decrypt(FROM_GLANCE)) == FROM_GLANCE


def test_a_key_of_another_length_is_refused_and_not_shown(make_glance_plugin):
    with pytest.raises(ConfigError, match=r"metadata_encryption_key: must be 16, 24 or 32 bytes long$"):
        make_glance_plugin(UrlCipher, metadata_encryption_key="s3cret")
