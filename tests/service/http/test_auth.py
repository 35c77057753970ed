import pytest

from model.errors import ClipserveError
from service.errors import ApiError
from service.http.auth import check_access
from service.settings import Settings
from tests.service.raw_http import connect, get_status_and_code, read_response, start_upload
from tests.service.serving import serve

ALLOWED_ORIGIN = "https://friend.example"


def get_rejection_code(headers=(), client="127.0.0.1", path="/gallery", **settings):
    scope = {"method": "GET", "path": path, "client": (client, 1)}
    encoded = {name.encode(): value.encode() for name, value in dict(headers).items()}
    try:
        check_access(scope, {b"host": b"localhost:8000"} | encoded, Settings(**settings))
    except ApiError as error:
        return error.code
    return None


@pytest.mark.parametrize("client", ["127.0.0.1", "127.8.0.1", "::1", "::ffff:127.0.0.1"])
def test_loopback_client_needs_no_key(client):
    assert get_rejection_code(client=client) is None


@pytest.mark.parametrize("client", ["192.0.2.7", "2001:db8::1", "::ffff:192.0.2.7"])
def test_another_machine_needs_a_key_or_an_open_service(client):
    assert (
        get_rejection_code(client=client)
        == get_rejection_code(client=client, path="/")
        == "remote_client"
    )
    assert get_rejection_code(client=client, open=True) is None
    assert get_rejection_code({"authorization": "bearer k"}, client, api_key="k") is None


@pytest.mark.parametrize("header", ["forwarded", "x-forwarded-for", "x-real-ip", "via"])
def test_a_forwarded_request_is_remote(header):
    assert get_rejection_code({header: "127.0.0.1"}) == "remote_client"


@pytest.mark.parametrize("host", ["LOCALHOST", "192.0.2.7:80", "[::1]:8000", "photos.lan:8000"])
def test_local_and_allowed_hosts_are_accepted(host):
    assert get_rejection_code({"host": host}, allowed_hosts="other, Photos.lan") is None


@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example", "127.0.0.1.x", "[", ""])
def test_dns_rebinding_is_rejected_even_when_open(host):
    assert get_rejection_code({"host": host}, open=True) == "unknown_host"


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://evil.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_cross_origin_request_is_rejected_even_when_open(headers):
    assert get_rejection_code(headers, open=True, cors_origins=ALLOWED_ORIGIN) == "cross_origin"
    assert get_rejection_code(headers, path="/") is None  # a link to the web UI still works


@pytest.mark.parametrize("origin", ["http://localhost:8000", ALLOWED_ORIGIN])
def test_same_and_allowed_origins_are_accepted(origin):
    assert get_rejection_code({"origin": origin}, cors_origins=f"{ALLOWED_ORIGIN}/") is None


def test_wildcard_cors_origin_requires_a_key():
    with pytest.raises(ClipserveError, match="CLIPSERVE_API_KEY"):
        Settings(cors_origins="*")


def test_keyless_server_names_the_setting_and_sends_no_cors_headers(digits_server):
    proxied = {"X-Forwarded-For": "192.0.2.7"}
    response = digits_server.client.get("/model", headers=proxied)
    assert get_status_and_code(response) == (403, "remote_client")
    assert "CLIPSERVE_API_KEY" in response.text
    assert digits_server.client.get("/health", headers=proxied).status_code == 200
    response = digits_server.client.get("/model", headers={"Origin": ALLOWED_ORIGIN})
    assert get_status_and_code(response) == (403, "cross_origin")
    assert "access-control-allow-origin" not in response.headers


def test_a_request_from_nginx_with_no_forwarding_header_is_remote(digits_server):
    with connect(digits_server) as connection:
        connection.sendall(b"GET /gallery HTTP/1.0\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")
        assert read_response(connection)[1]["error"]["code"] == "remote_client"


@pytest.fixture(scope="module")
def authenticated_server():
    with serve(api_key="sésame-42", read_key="read-key", cors_origins=ALLOWED_ORIGIN) as server:
        yield server


def test_every_route_but_health_needs_the_key(authenticated_server):
    spec = authenticated_server.client.get("/openapi.json").json()
    statuses = {
        path: authenticated_server.client.request(method, path).status_code
        for path, methods in spec["paths"].items()
        for method in methods
    }
    assert statuses.pop("/health") == statuses.pop("/ready") == 200
    assert set(statuses.values()) == {401}
    assert spec["security"] == [{"key": []}]
    for page in ("/docs", "/docs/assets/swagger-ui.css"):
        assert authenticated_server.client.get(page).status_code == 200


@pytest.mark.parametrize(
    ("authorization", "status"),
    [
        ("Bearer sésame-42", 200),
        ("Bearer sésame-4", 401),
        ("Basic sésame-42", 401),
        ("Bearer", 401),
    ],
)
def test_only_the_exact_bearer_key_is_accepted(authenticated_server, authorization, status):
    response = authenticated_server.client.get(
        "/model", headers={"Authorization": authorization.encode()}
    )
    assert response.status_code == status
    assert "sésame" not in response.text + authenticated_server.log


def test_the_read_key_can_use_every_route_but_the_trash_exports_and_writes(authenticated_server):
    spec = authenticated_server.client.get("/openapi.json").json()
    rejected = {
        (method, path)
        for path, methods in spec["paths"].items()
        for method in methods
        if authenticated_server.client.request(
            method, path, headers={"Authorization": "Bearer read-key"}
        ).status_code
        in (401, 403)
    }
    query_prefixes = ("/classify", "/similar", "/embed", "/preview", "/tag", "/read", "/v1/")
    query_prefixes += ("/folders/paths",)
    assert rejected == {
        (method, path)
        for path, methods in spec["paths"].items()
        for method in methods
        if (method != "get" and not path.startswith(query_prefixes))
        or path.startswith(("/trash", "/export"))
    }
    assert {("post", "/gallery"), ("delete", "/gallery/{id}")} <= rejected


@pytest.mark.parametrize("settings", [{}, {"api_key": "same"}])
def test_read_key_requires_a_different_api_key(settings):
    with pytest.raises(ClipserveError, match="CLIPSERVE_API_KEY"):
        Settings(read_key="same", **settings)


def test_the_key_is_checked_before_the_body_is_read(authenticated_server):
    with start_upload(authenticated_server, 1_000_000) as connection:
        assert read_response(connection)[0] == 401


def test_a_named_origin_passes_preflight_and_can_read_errors(authenticated_server):
    preflight_headers = {"Access-Control-Request-Method": "POST", "Origin": ALLOWED_ORIGIN}
    for response in (
        authenticated_server.client.options("/embed", headers=preflight_headers),
        authenticated_server.client.get("/model", headers={"Origin": ALLOWED_ORIGIN}),
    ):
        assert response.headers["access-control-allow-origin"] == ALLOWED_ORIGIN
