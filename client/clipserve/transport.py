"""HTTP transport: connection pooling, authentication, retries and error responses."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal
from urllib.parse import quote, urlencode

import urllib3

from clipserve.connections import RetryUnlessTimedOut, create_pool_manager, is_timeout
from clipserve.errors import ApiError, ClientError, UnreachableError
from clipserve.uploads import Upload

Options = Mapping[str, Any]
# Retry after any failure, only if the server rejected the request unprocessed, or never.
RetryPolicy = Literal["always", "if rejected", "never"]


class Transport:
    """Sends requests to one service. Thread-safe."""

    def __init__(self, url: str, api_key: str | None, timeout: float, retries: int) -> None:
        self.set_endpoint(url, api_key)
        self._timeout = timeout
        self._pool = create_pool_manager(timeout)
        always = RetryUnlessTimedOut(
            total=retries,
            connect=3,
            read=2,
            other=0,
            status_forcelist=[429, 502, 503],
            allowed_methods=None,
            backoff_factor=0.2,
            backoff_max=4,
            raise_on_status=False,
        )
        self._policies: dict[RetryPolicy, urllib3.Retry] = {
            "always": always,
            "if rejected": always.new(read=0, status_forcelist=[429, 503]),
            "never": always.new(total=0),
        }

    def set_endpoint(self, url: str, api_key: str | None) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._headers = _build_auth_headers(api_key)

    def close(self) -> None:
        self._pool.clear()

    def json(self, method: str, path: str, options: Options | None = None, **kwargs: Any) -> Any:
        """Call `send` and parse the response body as JSON."""
        response = self.send(method, path, options, **kwargs)
        try:
            return json.loads(response.data)
        except ValueError:
            raise self._create_unexpected_response_error(response) from None

    def send(
        self,
        method: str,
        path: str,
        options: Options | None = None,
        *,
        files: Sequence[Upload] = (),
        body: object = None,
        retry: RetryPolicy = "always",
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        """Send `options` as a form with `files`, or else as the query, and `body` as JSON.

        A `body` of bytes is sent unchanged. With `stream`, the caller reads the response body.
        """
        fields: list[tuple[str, Any]] = list(_encode_fields(options or {}))
        url, headers, content = self.url + path, dict(self._headers), None
        if files:
            fields += [("file", (*upload, "application/octet-stream")) for upload in files]
            content, headers["Content-Type"] = urllib3.encode_multipart_formdata(fields)
        elif fields:
            url += "?" + urlencode(fields)
        if isinstance(body, bytes):
            content, headers["Content-Type"] = body, "application/octet-stream"
        elif body is not None:
            content, headers["Content-Type"] = _to_json(body).encode(), "application/json"
        policy = self._policies[retry]
        try:
            response = self._pool.request(
                method,
                url,
                body=content,
                headers=headers,
                retries=policy,
                redirect=False,
                preload_content=not stream,
            )
        except urllib3.exceptions.HTTPError as error:
            raise self.create_unreachable_error(error) from error
        # If the response to a successful DELETE was lost, its retry gets a 404.
        was_deleted = method == "DELETE" and response.status == 404 and _was_response_lost(response)
        if response.status >= 300 and not was_deleted:
            raise self._parse_error(response)
        return response

    def create_unreachable_error(self, error: Exception) -> UnreachableError:
        cause = getattr(error, "reason", error)
        message = f"Cannot reach {self.url} ({cause.__cause__ or cause})."
        if is_timeout(error) and not isinstance(error, urllib3.exceptions.ConnectTimeoutError):
            message = f"{self.url} did not respond within {self._timeout:g} s."
        return UnreachableError(message, "unreachable")

    def _parse_error(self, response: urllib3.BaseHTTPResponse) -> ApiError:
        try:
            error = json.loads(response.data)["error"]
            return ApiError(error["message"], error["code"], response.status)
        except (ValueError, KeyError, TypeError):
            return self._create_unexpected_response_error(response)

    def _create_unexpected_response_error(self, response: urllib3.BaseHTTPResponse) -> ApiError:
        return ApiError(
            f"{self.url} returned status {response.status}, and the response is not clipserve's. "
            "Check the URL and any proxy in between.",
            "bad_reply",
            response.status,
        )


def quote_path_segment(name: str) -> str:
    """Percent-encode an item id or a collection name as one URL path segment."""
    if name in ("", ".", ".."):  # path normalization would select another route
        raise ValueError(f"{name!r} cannot name an item or a collection.")
    return quote(name, "")


def _build_auth_headers(api_key: str | None) -> dict[str, str]:
    if not (key := (api_key or "").strip()):
        return {}
    if not key.isprintable():  # http.client's own error would quote the key
        raise ClientError("The API key contains a control character.", "bad_key")
    return {"Authorization": f"Bearer {key}".encode().decode("latin-1")}


def _encode_fields(options: Options) -> Iterator[tuple[str, str]]:
    """Yield (name, text) pairs: skip None, repeat `name` for a list, JSON-encode non-strings."""
    for name, option in options.items():
        if option is not None:
            for value in option if isinstance(option, list) else [option]:
                yield name, value if isinstance(value, str) else _to_json(value)


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def _was_response_lost(response: urllib3.BaseHTTPResponse) -> bool:
    attempts = response.retries.history if response.retries else ()
    return any(attempt.error or attempt.status == 502 for attempt in attempts)
