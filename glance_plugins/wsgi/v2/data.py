"""/v2/images/{id}/file: upload and download."""

import io
from collections.abc import Iterable, Iterator
from wsgiref.types import WSGIEnvironment

from webob import Request, Response

from glance_core import Download, Session
from glance_core.errors import DataNotFound, RangeNotSatisfiable
from glance_plugins.wsgi.http.bodies import Body
from glance_plugins.wsgi.http.queries import Query
from glance_plugins.wsgi.http.responses import no_content
from glance_plugins.wsgi.v2 import transfer_headers

BLOCK_SIZE = 1 << 20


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
    prefer = [name.strip() for name in (Query(request).take("prefer") or "").split(",") if name.strip()]
    try:
        offset, length = transfer_headers.requested_range(request)
    except transfer_headers.MalformedRange as error:
        raise RangeNotSatisfiable(str(error), session.images.get(image_id).size or 0) from None
    try:
        data = session.images.download(image_id, offset=offset, length=length, prefer=prefer)
    except DataNotFound:
        return no_content()

    fields = [("Content-Type", transfer_headers.OCTETS), ("Accept-Ranges", "bytes")]
    if data.image.checksum:
        fields.append(("Content-MD5", data.image.checksum))  # in hex, and of the whole image: as Glance has it
    if data.length is not None:
        fields.append(("Content-Length", str(data.length)))
        if offset is not None:
            fields.append(("Content-Range", f"bytes {data.offset}-{data.offset + data.length - 1}/{data.image.size}"))
    status = 200 if offset is None else 206
    return Response(status=status, headerlist=fields, app_iter=_body(request.environ, data))


def _body(environ: WSGIEnvironment, data: Download) -> Iterable[bytes]:
    """Return the response's body, as a file for sendfile where the server and the store allow it."""
    # gunicorn's sendfile keeps to the range, but uWSGI's sends the whole file.
    is_whole = data.length == data.image.size
    if "wsgi.file_wrapper" in environ and ("gunicorn.socket" in environ or is_whole):
        try:
            file = _SentFile(data, reports_progress="gunicorn.socket" in environ)
        except io.UnsupportedOperation:
            return _Blocks(data)
        wrapped: Iterable[bytes] = environ["wsgi.file_wrapper"](file, BLOCK_SIZE)
        return wrapped
    return _Blocks(data)


class _Blocks:
    def __init__(self, data: Download) -> None:
        self._data, self.close = data, data.close

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._data.read1, b"")


class _SentFile:
    """A download as a server's sendfile uses it, keeping count of what was sent."""

    def __init__(self, data: Download, *, reports_progress: bool) -> None:
        self._data, self._descriptor = data, data.sendfile_range()[0]
        self._sent = 0 if reports_progress else data.length or 0

    def fileno(self) -> int:
        return self._descriptor

    def seek(self, position: int) -> None:
        """Note how much was sent. `socket.sendfile` seeks to where it stopped, also when the client hangs up."""
        self._sent = position - self._data.offset

    def read(self, size: int = -1) -> bytes:
        self._sent = 0  # the download counts these itself
        return self._data.read1(size)

    def close(self) -> None:
        self._data.count_sent(self._sent)
        self._data.close()
