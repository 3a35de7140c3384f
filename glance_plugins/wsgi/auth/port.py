"""The port of a login method, and the check at start-up that a plugin fits it."""

import inspect
from typing import Any, Protocol

from webob import Request

from glance_core import Caller
from glance_plugins.wsgi.http.signatures import call_fault

GROUP = "glance_wsgi.authenticators"


class Authenticator(Protocol):
    """One way to tell who sent a request. `[paste_deploy] flavor` names those to ask, in order."""

    @property
    def challenge(self) -> str:
        """The `WWW-Authenticate` value of every 401, such as `Bearer realm="images"`, or "" for none. Read once."""

    def identify(self, request: Request, /) -> Caller | None:
        """Return the caller, or None if the request has no credential of this kind, so that the next one is asked.

        Raise `Unauthenticated` if the credential is wrong, and `Unavailable` if it cannot be checked now.
        Leave the body unread, and the credential in place for another node. The server sets the `request_id`.
        """


def fault(plugin: Any) -> str | None:
    """Say what is wrong with the plugin, as the end of a sentence. Return None if it fits."""
    if plugin is None:
        return "has a factory that returns nothing"
    if inspect.isclass(plugin):
        return f"has a factory that returns the class {plugin.__name__}, not an instance of it"
    try:
        challenge, identify = plugin.challenge, plugin.identify
    except AttributeError as error:
        return f"is no Authenticator: it lacks {error.name}"
    except Exception as error:
        return f"is no Authenticator: reading its challenge raised {error!r}"
    if not (isinstance(challenge, str) and challenge.isascii() and challenge.isprintable()):
        return "is no Authenticator: its challenge must be a string of printable ASCII"
    if cause := call_fault(identify, ["request"]):
        return f"is no Authenticator: its identify {cause}"
    return None
