"""An item's picture as a reply."""

from urllib.request import DataHandler, Request

from fastapi import Response

# Opened by itself, an SVG file is a page, whose scripts would run as the service's own.
_INERT = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox",
    "X-Content-Type-Options": "nosniff",
}


def picture_response(uri: str) -> Response:
    """From the `data:` URI that a bank holds."""
    with DataHandler().data_open(Request(uri)) as picture:
        return Response(picture.read(), 200, _INERT, picture.headers.get_content_type())
