"""Access control. With an API key set, clients must send it; with none, they must be local."""

import hmac
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.types import Scope

from service.errors import ApiError
from service.settings import Settings

STATIC_PATHS = ("/", "/docs", "/openapi.json")
STATIC_PREFIXES = ("/static/", "/docs/")
PROXY_HEADERS = frozenset(
    [
        b"forwarded",
        b"via",
        b"x-forwarded-for",
        b"x-forwarded-host",
        b"x-forwarded-prefix",
        b"x-forwarded-proto",
        b"x-real-ip",
        b"x-client-ip",
        b"true-client-ip",
        b"cf-connecting-ip",
    ]
)


def check_access(scope: Scope, headers: dict[bytes, bytes], settings: Settings) -> bool:
    """Raise unless the request is authorized, and return whether it may modify the gallery."""
    if settings.api_key is not None:
        if _has_key(headers, settings.api_key):
            return True
        if _is_static_route(scope) or (settings.read_key and _has_key(headers, settings.read_key)):
            return False
        raise ApiError(
            401,
            "unauthorized",
            "The key is missing or wrong. Send the header `Authorization: Bearer KEY`.",
            {"WWW-Authenticate": "Bearer"},
        )
    if not settings.open and (not _is_local(scope) or _is_proxied(scope, headers)):
        raise ApiError(
            403,
            "remote_client",
            "With no key, only this machine is served, and not through a proxy. Set "
            "CLIPSERVE_API_KEY, or CLIPSERVE_OPEN=true if a firewall or proxy protects this port.",
        )
    host = headers.get(b"host", b"localhost")  # every browser sends one
    if not _is_allowed_host(host, settings.allowed_hosts):
        raise ApiError(
            403,
            "unknown_host",
            "This host name is not allowed. Add it to CLIPSERVE_ALLOWED_HOSTS, or set "
            "CLIPSERVE_API_KEY.",
        )
    if _is_cross_origin(headers, host, settings) and not _is_static_route(scope):
        raise ApiError(
            403,
            "cross_origin",
            "A page on another site may not call this service. Add its origin to "
            "CLIPSERVE_CORS_ORIGINS.",
        )
    return True


def _is_static_route(scope: Scope) -> bool:
    path = scope["path"]
    return scope["method"] in ("GET", "HEAD") and (
        path in STATIC_PATHS or path.startswith(STATIC_PREFIXES)
    )


def _has_key(headers: dict[bytes, bytes], key: SecretStr) -> bool:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    matches = hmac.compare_digest(token.strip(), key.get_secret_value().encode())
    return matches and scheme.lower() == b"bearer"


def _is_local(scope: Scope) -> bool:
    return bool(scope.get("client")) and _is_loopback(scope["client"][0])


def _is_proxied(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    # A bare nginx `proxy_pass` adds no header, but speaks HTTP/1.0 with `Connection: close`.
    if scope.get("http_version") == "1.0" and headers.get(b"connection") == b"close":
        return True
    return not PROXY_HEADERS.isdisjoint(headers)


@lru_cache(256)
def _is_loopback(client: str) -> bool:
    address = _parse_ip_address(client)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return address is not None and address.is_loopback


@lru_cache(64)
def _is_allowed_host(host: bytes, allowed_hosts: frozenset[str]) -> bool:
    """Rejecting unknown host names prevents DNS rebinding."""
    try:
        name = urlsplit("//" + host.decode()).hostname or ""
    except ValueError:
        return False
    return name == "localhost" or name in allowed_hosts or _parse_ip_address(name) is not None


def _is_cross_origin(headers: dict[bytes, bytes], host: bytes, settings: Settings) -> bool:
    if (origin := headers.get(b"origin")) is None:  # as for an <img>, which has no Origin
        return headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
    is_same_origin = origin.partition(b"://")[2].lower() == host.lower()
    return not is_same_origin and origin.decode("latin-1") not in settings.cors_origins


def _parse_ip_address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text)
    except ValueError:
        return None
