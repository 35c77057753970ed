import re
from contextlib import closing

import pytest

from service.gallery.domain.items import Item, ItemWithBlobs
from service.gallery.stores.factory import open_store
from service.settings import Settings
from tests.service.raw_http import get_status_and_code
from tests.service.serving import serve
from tests.tiny import make_random_png


def test_model_route_reports_labels_dim_and_limits(limited_server):
    model_info = limited_server.client.get("/model").json()
    assert (model_info["name"], model_info["preprocessing"]) == ("digits", "ink")
    assert model_info["labels"] == list("0123456789")
    assert model_info["dim"] == limited_server.client.get("/embed?text=a").json()["dim"]
    assert (model_info["limits"]["max_file_bytes"], model_info["limits"]["max_k"]) == (50_000, 1000)


def test_ready_reports_a_backfill(tmp_path):
    with closing(open_store(Settings(state_dir=tmp_path))) as store:
        store.put([ItemWithBlobs(Item("pending", None, "default"), make_random_png(0), {})])
    with serve(state_dir=tmp_path, background_work=False) as server:
        assert "backfill" in server.client.get("/ready").json()["error"]["message"]


def test_ready_reports_a_database_outage(tmp_path):
    pytest.importorskip("psycopg")
    with serve(database_url=f"postgresql:///?host={tmp_path}") as server:
        assert "unreachable" in server.client.get("/ready").json()["error"]["message"]
        assert server.client.get("/health").status_code == 200


def test_the_docs_load_no_external_asset(digits_server):
    page = digits_server.client.get("/docs").text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(assets) >= 2
    assert "://" not in page
    assert [digits_server.client.get(asset).status_code for asset in assets] == [200] * len(assets)


def test_the_spec_types_options_and_responses(digits_server):
    spec = digits_server.client.get("/openapi.json").json()
    classify = spec["paths"]["/classify"]["post"]
    assert [parameter["name"] for parameter in classify["parameters"]] == [
        "labels",
        "template",
        "collection",
        "k",
    ]
    assert "multipart/form-data" in classify["requestBody"]["content"]
    response = classify["responses"]["200"]["content"]["application/json"]["schema"]
    assert response == {"$ref": "#/components/schemas/Classification"}


def test_routing_errors_have_the_same_form_as_others(digits_server):
    assert get_status_and_code(digits_server.client.get("/nowhere")) == (404, "not_found")
    response = digits_server.client.get("/classify")
    assert (get_status_and_code(response), response.headers["allow"]) == (
        (405, "method_not_allowed"),
        "POST",
    )
