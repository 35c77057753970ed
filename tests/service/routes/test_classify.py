from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from model.images.decode import open_image
from model.runtime import load_model
from tests.service.raw_http import get_status_and_code
from tests.tiny import make_random_png

IMAGE = make_random_png(0)


def get_similarities(prediction):
    return {score["label"]: score["similarity"] for score in prediction["scores"]}


def test_response_ranks_the_model_scores(digits_server):
    response = digits_server.client.post("/classify", files={"file": IMAGE}).json()
    model = load_model()
    expected = model.create_label_set().score(
        model.encode_images([model.preprocess_image(open_image(IMAGE))])
    )
    order = np.argsort(-expected.similarity[0])
    assert [score["label"] for score in response["scores"]] == [str(digit) for digit in order]
    probabilities = [score["probability"] for score in response["scores"]]
    assert probabilities == pytest.approx(expected.probability[0, order], abs=1e-4)
    assert sum(probabilities) == pytest.approx(1)
    assert (response["label"], response["probability"]) == (str(order[0]), probabilities[0])
    assert response["confident"] == expected.confident[0]
    assert response["model"] == {"name": model.config.name, "fingerprint": model.fingerprint}


@pytest.mark.parametrize(
    "declared",
    ["image/jpeg", "application/json", "application/x-www-form-urlencoded", "multipart/form-data"],
)
def test_a_raw_body_is_an_image_regardless_of_content_type(digits_server, declared):
    raw = digits_server.client.post("/classify", content=IMAGE, headers={"Content-Type": declared})
    assert raw.json() == digits_server.client.post("/classify", files={"file": IMAGE}).json()


def test_labels_are_read_from_query_and_form_and_not_split_at_commas(digits_server):
    response = digits_server.client.post(
        "/classify?labels=a,b&labels=七", files={"file": IMAGE}, data={"labels": ["<b>", "七"]}
    )
    assert sorted(get_similarities(response.json())) == ["<b>", "a,b", "七"]


def test_the_template_wraps_each_label_and_other_braces_are_text(digits_server):
    def get_best_similarity(**params):
        response = digits_server.client.post("/classify", content=IMAGE, params=params)
        return response.json()["scores"][0]["similarity"]

    wrapped = get_best_similarity(labels="seven", template="{0} thick {}")
    assert wrapped == get_best_similarity(labels="{0} thick seven", template="{}")
    assert wrapped != get_best_similarity(labels="seven", template="{}")


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({}, "missing_image"),
        ({"files": {"labels": (None, "a")}}, "missing_image"),
        ({"files": {"labels": IMAGE}}, "bad_encoding"),
        ({"files": {"file": b""}}, "empty_image"),
        ({"content": b"plain words"}, "not_an_image"),
        ({"content": IMAGE[: len(IMAGE) // 2]}, "damaged_image"),
        ({"files": [("file", IMAGE), ("file", IMAGE)]}, "too_many_files"),
        ({"content": IMAGE, "params": {"labels": " "}}, "empty_text"),
        ({"content": IMAGE, "params": {"template": "no slot"}}, "bad_template"),
        ({"content": IMAGE, "params": {"template": "{} {}"}}, "bad_template"),
    ],
)
def test_bad_input_names_its_cause(digits_server, request_, code):
    assert get_status_and_code(digits_server.client.post("/classify", **request_)) == (422, code)


def test_batch_keeps_its_order_with_errors_inline(digits_server):
    files = [make_random_png(seed, (32, 32) if seed % 9 else (1200, 900)) for seed in range(70)]
    files[3], files[68] = b"junk", files[9][:-2000]
    response = digits_server.client.post(
        "/classify/batch", files=[("file", file) for file in files]
    )
    for file, result in zip(files, response.json()["results"], strict=True):
        single_result = digits_server.client.post("/classify", content=file).json()
        if file in (files[3], files[68]):
            assert result["error"] == single_result["error"]
        else:
            assert get_similarities(result) == pytest.approx(
                get_similarities(single_result), abs=1e-5
            )


def test_concurrent_requests_match_sequential_results(digits_server):
    def classify(seed):
        file = make_random_png(seed) if seed % 5 else b"junk"
        labels = [[], ["odd", "even"], [f"number {seed}", "cat"]][seed % 3]
        response = digits_server.client.post(
            "/classify", content=file, params={"labels": labels}
        ).json()
        return get_similarities(response) if seed % 5 else response["error"]["code"]

    with ThreadPoolExecutor(16) as pool:
        concurrent_results = list(pool.map(classify, range(64)))
    assert concurrent_results == [pytest.approx(classify(seed), abs=1e-5) for seed in range(64)]


def test_the_preview_is_the_models_input(digits_server):
    preview = Image.open(BytesIO(digits_server.client.post("/preview", content=IMAGE).content))
    assert np.array_equal(preview, load_model().preprocess_image(open_image(IMAGE))[..., 0])


def test_k_limits_the_scores_without_changing_them(digits_server):
    full = digits_server.client.post("/classify", content=IMAGE).json()
    limited = digits_server.client.post("/classify?k=3", content=IMAGE).json()
    assert limited == full | {"scores": full["scores"][:3]}
    (result,) = digits_server.client.post("/classify/batch?k=3", content=IMAGE).json()["results"]
    assert result["scores"] == limited["scores"]


def test_metrics_and_header_identify_the_model(digits_server):
    def read_samples():
        families = text_string_to_metric_families(digits_server.client.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def count_predictions(confident):
        key = ("clipserve_predictions_total", {"confident": str(confident).lower()})
        return sum(sample.value for sample in read_samples() if sample[:2] == key)

    before = {confident: count_predictions(confident) for confident in (False, True)}
    response = digits_server.client.post("/classify", content=IMAGE)
    confident, model = response.json()["confident"], digits_server.client.get("/model").json()
    assert count_predictions(confident) == before[confident] + 1
    assert count_predictions(not confident) == before[not confident]
    (info,) = [sample for sample in read_samples() if sample.name == "clipserve_model_info"]
    labels = {key: model[key] for key in ("name", "fingerprint", "engine", "precision")}
    assert (info.labels, info.value) == (labels, 1)
    openai_response = digits_server.client.post("/v1/embeddings", json={"input": "7"})
    for headers in (response.headers, openai_response.headers):
        assert headers["x-model-fingerprint"] == model["fingerprint"]
