"""The option --project."""

import re
from argparse import ArgumentParser, Namespace
from typing import Any

from keystoneauth1.identity import BaseIdentityPlugin
from openstack.exceptions import ForbiddenException, NotFoundException
from osc_lib.exceptions import CommandError

from glance_plugins.osc.terminal import printable


def add_project_options(parser: ArgumentParser) -> None:
    parser.add_argument("--project", metavar="<project>", help="The owner, if it is not your project (name or ID)")
    parser.add_argument("--project-domain", metavar="<domain>", help="The domain of that project (name or ID)")


def project_id(clients: Any, arguments: Namespace) -> str | None:
    """Return the id of the project asked for. Without Keystone, projects have no names."""
    project: str | None = arguments.project
    if project == "":  # as from a variable that is not set
        raise CommandError("--project is empty.")
    if project is None or not isinstance(clients.session.auth, BaseIdentityPlugin):
        return project
    if project == clients.auth_ref.project_name and not arguments.project_domain:
        return str(clients.auth_ref.project_id)
    identity = clients.sdk_connection.identity
    try:
        domain = arguments.project_domain and identity.find_domain(arguments.project_domain, ignore_missing=False)
        within = {"domain_id": domain.id} if domain else {}
        return str(identity.find_project(project, ignore_missing=False, **within).id)
    except (ForbiddenException, NotFoundException) as error:
        # An id needs no right to look it up, and works also after its project is deleted.
        if re.fullmatch("[0-9a-f]{32}", project) and not arguments.project_domain:
            return project
        if isinstance(error, ForbiddenException):
            raise CommandError(f"You may not look up the project {printable(project)}; give its ID.") from None
        raise CommandError(f"No project {printable(project)} was found.") from None
