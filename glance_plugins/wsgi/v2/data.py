"""/v2/images/{id}/file: upload and download."""

from webob import Request, Response

from glance_core import Session
from glance_core.errors import DataNotFound, RangeNotSatisfiable
from glance_plugins.wsgi.http.bodies import Body
from glance_plugins.wsgi.http.download_body import DownloadBody
from glance_plugins.wsgi.http.queries import Query
from glance_plugins.wsgi.http.responses import no_content
from glance_plugins.wsgi.v2 import file_headers, transfer_headers


def upload(request: Request, session: Session, image_id: str) -> Response:
    transfer_headers.require_octets(request)
    session.images.upload(
        image_id,
        Body.of(request.environ),
        size=transfer_headers.declared_size(request),
        digests=transfer_headers.declared_digests(request),
        store=request.headers.get("X-Image-Meta-Store"),
    )
    return no_content()


def download(request: Request, session: Session, image_id: str) -> Response:
    """Answer a GET or a HEAD of an image's data, with its ranges and conditions."""
    prefer = [name.strip() for name in (Query(request).take("prefer") or "").split(",") if name.strip()]
    try:
        may_be_partial = True
        if request.method == "HEAD" or file_headers.is_conditional(request):
            image = session.images.probe(image_id, prefer=prefer)
            file_headers.check_preconditions(request, image)
            if file_headers.is_unchanged(request, image):
                return Response(status=304, headerlist=file_headers.validators(image))
            if request.method == "HEAD":
                return Response(headerlist=file_headers.describing(image, image.size), app_iter=[])
            may_be_partial = file_headers.allows_range(request, image)
        offset, length = transfer_headers.requested_range(request) if may_be_partial else (None, None)
        data = session.images.download(image_id, offset=offset, length=length, prefer=prefer)
    except transfer_headers.MalformedRange as error:
        raise RangeNotSatisfiable(str(error), session.images.get(image_id).size or 0) from None
    except DataNotFound:
        return no_content()

    fields = file_headers.describing(data.image, data.length)
    if data.length is not None and offset is not None:
        fields.append(("Content-Range", f"bytes {data.offset}-{data.offset + data.length - 1}/{data.image.size}"))
    return Response(status=200 if offset is None else 206, headerlist=fields, app_iter=DownloadBody(data))
