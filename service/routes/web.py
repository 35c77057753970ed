"""Serve the web UI at / and its static files."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.responses import Response

from service.http.endpoint import Router

WEB_DIRECTORY = Path(__file__).parents[1] / "web"
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
STATIC_FILES = {
    file.relative_to(WEB_DIRECTORY).as_posix(): file
    for file in WEB_DIRECTORY.rglob("*")
    if file.suffix in MEDIA_TYPES
}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # prevents a mix of old and new modules after an upgrade
}

router = Router(include_in_schema=False)


@router.api_route("/", methods=["GET", "HEAD"])
def get_index_page() -> Response:
    return get_static_file("index.html")


@router.api_route("/static/{name:path}", methods=["GET", "HEAD"])
def get_static_file(name: str) -> Response:
    if (file := STATIC_FILES.get(name)) is None:
        raise HTTPException(404)
    return Response(file.read_bytes(), headers=HEADERS, media_type=MEDIA_TYPES[file.suffix])
