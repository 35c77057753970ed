import pytest
from fastapi.testclient import TestClient
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from service.app import create_app
from service.settings import Settings
from tests.service.serving import serve, wait_until
from tests.tiny import make_random_png


def test_ordinary_middleware_can_be_added(tmp_path):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    app = create_app(Settings(state_dir=tmp_path, open=True, allowed_hosts="testserver"))
    app.add_middleware(
        OpenTelemetryMiddleware, tracer_provider=provider, exclude_spans=["send", "receive"]
    )
    with TestClient(app) as client:
        for path in ("/embed?text=a", "/embed", "/gallery/absent"):
            client.get(path)
    spans = [
        (span.name, span.attributes["http.status_code"]) for span in exporter.get_finished_spans()
    ]
    assert spans == [("GET /embed", 200), ("GET /embed", 422), ("GET /gallery/absent", 404)]


@pytest.mark.parametrize(
    ("settings", "headers"), [({"root_path": "clip/"}, {}), ({}, {"X-Forwarded-Prefix": "/clip"})]
)
def test_links_include_the_proxy_sub_path(settings, headers):
    with serve(open=True, **settings) as server:
        server.client.headers.update(headers)
        assert '"/clip/docs/assets/swagger-ui.css"' in (docs := server.client.get("/docs").text)
        assert "/clip/openapi.json" in docs
        assert server.client.get("/docs/assets/swagger-ui.css").status_code == 200
        assert server.client.get("/openapi.json").json()["servers"] == [{"url": "/clip"}]
        assert server.client.post("/classify", content=make_random_png(0)).status_code == 200


def wait_for_log_lines(server, response):
    request_id = response.headers["x-request-id"]
    return wait_until(lambda: [line for line in server.log.splitlines() if request_id in line])


def test_request_is_logged_once_with_its_id(digits_server):
    (line,) = wait_for_log_lines(digits_server, digits_server.client.get("/embed?text=private"))
    assert " GET /embed 200 " in line
    response = digits_server.client.get("/model", headers={"X-Request-ID": "trace-17"})
    assert " trace-17 GET /model 200 " in wait_for_log_lines(digits_server, response)[0]
    assert "private" not in digits_server.log


def test_user_text_cannot_forge_a_log_line(digits_server):
    response = digits_server.client.get("/x%0Aforged", headers={"X-Request-ID": "forged id"})
    assert "forged" not in response.headers["x-request-id"]
    assert " GET /x%0Aforged 404 " in wait_for_log_lines(digits_server, response)[0]
