"""A login method: API keys from the config, sent in X-Site-Key."""

import hmac

from oslo_config import cfg

from glance_core import Caller
from glance_core.errors import Unauthenticated

KEYS = cfg.MultiStrOpt("key", default=[], secret=True, help="SECRET USER PROJECT ROLE,ROLE; repeat it for each key.")


class ApiKeys:
    challenge = 'SiteKey realm="images"'

    def __init__(self, context):
        self.callers = {}
        for line in context.options([KEYS], "site_keys").key:
            if len(words := line.split()) != 4:
                raise context.bad_option("key", "it needs a secret, a user, a project and roles", "site_keys")
            secret, user, project, roles = words
            self.callers[secret.encode()] = Caller(user_id=user, project_id=project, roles=set(roles.split(",")))

    def identify(self, request):
        if (given := request.headers.get("X-Site-Key")) is None:
            return None
        for secret, caller in self.callers.items():
            if hmac.compare_digest(given.encode(), secret):
                return caller
        raise Unauthenticated("That API key is not known.")
