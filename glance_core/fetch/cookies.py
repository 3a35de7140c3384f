"""The cookies of one download."""

from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.request import Request

from urllib3.util import Url

MAX_COOKIES = 300


class Cookies:
    """Keeps what servers set, and gives each cookie only to the hosts, paths and schemes that it was set for."""

    def __init__(self) -> None:
        rules = DefaultCookiePolicy(strict_domain=True, strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain)
        self._jar = CookieJar(rules)

    def headers_for(self, url: Url) -> dict[str, str]:
        self._jar.add_cookie_header(request := _request(url))
        value = request.get_header("Cookie", "")
        return {"Cookie": value} if value and not set(value) & set("\r\n\0") else {}

    def take_from(self, response: Any, url: Url) -> None:
        if len(self._jar) < MAX_COOKIES:
            self._jar.extract_cookies(response, _request(url))


def _request(url: Url) -> Request:
    return Request(url._replace(auth=None, fragment=None).url)
