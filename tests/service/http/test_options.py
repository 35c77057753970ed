import pytest

from tests.service.raw_http import get_status_and_code
from tests.tiny import make_random_png

IMAGE = make_random_png(0)


@pytest.mark.parametrize(
    ("url", "request_", "unknown", "hint"),
    [
        ("/classify?label=odd&label=even", {"content": IMAGE}, "label", "nearest is `labels`"),
        ("/similar?top_k=2", {"content": IMAGE}, "top_k", "nearest is `k`"),
        ("/gallery", {"files": {"file": IMAGE}, "data": {"sku": "A1"}}, "sku", "`label`"),
        ("/embed", {"json": {"texts": ["a"]}}, "texts", "nearest is `text`"),
        ("/embed", {"content": b"x=1&text=a"}, "x", "nearest is `text`"),
        ("/preview?size=9", {"content": IMAGE}, "size", "no options"),
        ("/classify", {"files": {"photo": IMAGE * 100}}, "photo", "in the field `file`"),
    ],
)
def test_unknown_option_error_suggests_the_nearest_option(
    digits_server, url, request_, unknown, hint
):
    response = digits_server.client.post(url, **request_)
    assert get_status_and_code(response) == (422, "unknown_option")
    assert f"`{unknown}`" in response.text
    assert hint in response.text


def test_scalar_option_with_two_values_is_rejected(digits_server):
    for url, data in (("/similar?k=2&k=3", {}), ("/similar?k=2", {"k": "3"})):
        response = digits_server.client.post(url, files={"file": IMAGE}, data=data)
        assert get_status_and_code(response) == (422, "repeated_option")
    assert len(digits_server.client.post("/similar?k=2&k=2", content=IMAGE).json()["results"]) == 2


def test_health_route_ignores_unknown_parameters(digits_server):
    assert digits_server.client.get("/health?_=1&_=2").status_code == 200
