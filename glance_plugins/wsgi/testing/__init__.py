"""The contract suite that an authenticator runs against itself, under pytest.

Subclass it in a test file, under a name that starts with `Test`, and supply the fixtures that its docstring names.
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}._authenticators")

from glance_plugins.wsgi.testing._authenticators import AuthenticatorContract  # noqa: E402

__all__ = ["AuthenticatorContract"]
