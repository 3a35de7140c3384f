"""A policy rule, and the route that it guards: placing and lifting a legal hold."""

from glance_core.ports import Rule
from glance_plugins.wsgi import Route, no_content

HOLD, RULE = "legal-hold", "set_legal_hold"


def rules(context):
    return [Rule(RULE, "rule:context_is_admin or (role:legal and project_id:%(owner)s)", "Place or lift a legal hold.")]


def hold(request, session, image_id):
    image = session.images.get(image_id)
    session.require(RULE, image)
    change = session.images.add_tag if request.method == "PUT" else session.images.remove_tag
    change(image, HOLD)
    return no_content()


def routes(context):
    return [Route(method, "/v2/images/{image_id}/hold", hold, rejects_body=True) for method in ("PUT", "DELETE")]
