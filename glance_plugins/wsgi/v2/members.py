"""/v2/images/{id}/members."""

from dataclasses import asdict
from typing import Any

from webob import Request, Response

from glance_core import Member, Session
from glance_core.errors import Invalid
from glance_plugins.wsgi.http.bodies import read_json_object
from glance_plugins.wsgi.http.responses import json_response, no_content


def list_members(request: Request, session: Session, image_id: str) -> Response:
    views = [_view(member) for member in session.members.list(image_id)]
    return json_response({"members": views, "schema": "/v2/schemas/members"})


def add(request: Request, session: Session, image_id: str) -> Response:
    return json_response(_view(session.members.add(image_id, _required(request, "member"))))


def show(request: Request, session: Session, image_id: str, member_id: str) -> Response:
    return json_response(_view(session.members.get(image_id, member_id)))


def update(request: Request, session: Session, image_id: str, member_id: str) -> Response:
    return json_response(_view(session.members.update(image_id, member_id, status=_required(request, "status"))))


def remove(request: Request, session: Session, image_id: str, member_id: str) -> Response:
    session.members.remove(image_id, member_id)
    return no_content()


def _required(request: Request, name: str) -> Any:
    document = read_json_object(request)
    if name not in document:
        raise Invalid(f'The body needs "{name}".')
    return document[name]


def _view(member: Member) -> dict[str, object]:
    return {**asdict(member), "schema": "/v2/schemas/member"}
