"""How WSGI servers other than gunicorn and uWSGI describe a body."""

import io

import pytest
from webob import Request

from tests.support.client import OCTETS


@pytest.mark.parametrize("to", ["file", "stage"])
@pytest.mark.parametrize(
    "described",
    [
        pytest.param({}, id="no length"),
        pytest.param({"CONTENT_LENGTH": ""}, id="empty length"),
        pytest.param({"CONTENT_LENGTH": "0", "wsgi.input_terminated": True}, id="made-up length of 0"),
        pytest.param({"HTTP_TRANSFER_ENCODING": "chunked"}, id="chunks that the server does not decode"),
    ],
)
def test_data_of_no_known_length_is_not_taken_for_an_empty_image(api, described, to):
    image = api.create()
    request = Request.blank(f"/v2/images/{image}/{to}", method="PUT", headers=api.headers | OCTETS)
    request.environ.update({"wsgi.input": io.BytesIO(b"data"), "webob.is_body_seekable": False, **described})

    assert request.get_response(api.target).status_code == 411
    assert api.show(image)["status"] == "queued"
