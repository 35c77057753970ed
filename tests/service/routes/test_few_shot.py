"""/classify with a collection, /tag and the report, on two workers of the digits model."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from filelock import FileLock

from model.artifact.samples import read_samples
from model.runtime import find_model
from tests.service.raw_http import get_status_and_code
from tests.service.serving import serve, wait_until
from weights import DIGITS

IMAGES = {digit: [] for digit in "0123456789"}
for sample in read_samples(DIGITS):
    IMAGES[sample.label].append(sample.thumbnail)


class Collection:
    """Each call has a new connection, so either worker may serve it."""

    def __init__(self, server):
        self.name, self._url = f"shelf/{uuid.uuid4().hex}", server.url

    def call(self, method, path, **request):
        return httpx.request(
            method, self._url + path, trust_env=False, timeout=60, verify=False, **request
        )

    def post(self, path, image, **options):
        return self.call("POST", path, content=image, params={"collection": self.name} | options)

    def add(self, image, **options):
        return self.post("/gallery", image, **options).raise_for_status().json()["id"]

    def add_tagged(self, image, tags):
        return self.add(image, metadata=json.dumps({"tags": tags}))

    def add_examples(self, count, **digits):
        return [
            self.add(image, label=label)
            for label, digit in digits.items()
            for image in IMAGES[digit][:count]
        ]

    def classify(self, image, **options):
        return self.post("/classify", image, **options).raise_for_status().json()

    def tag(self, image, **options):
        tags = self.post("/tag", image, **options).raise_for_status().json()["tags"]
        return {tag["label"]: tag for tag in tags}

    def list_present_tags(self, image, **options):
        return [label for label, tag in self.tag(image, **options).items() if tag["present"]]

    def report(self, **options):
        return self.call("GET", f"/collections/{self.name}/report", params=options)


@pytest.fixture
def collection(get_shared_server):
    return Collection(get_shared_server(workers=2))


def test_examples_define_labels_with_uninformative_text(collection):
    collection.add_examples(8, apple="3", pear="7")
    collection.add(IMAGES["0"][0])  # no label, so no example
    for digit, label in (("3", "apple"), ("7", "pear")):
        predictions = [collection.classify(image) for image in IMAGES[digit][-5:]]
        assert {prediction["label"] for prediction in predictions} == {label}
        assert sum(prediction["confident"] for prediction in predictions) >= 4
    unknown = collection.classify(IMAGES["0"][0])
    assert not unknown["confident"]
    assert sum(score["probability"] for score in unknown["scores"]) == pytest.approx(1)


def test_every_write_affects_the_next_prediction(collection):
    def predict_labels():
        return {collection.classify(IMAGES["4"][-1])["label"] for _ in range(6)}

    collection.add_examples(1, apple="3")
    assert predict_labels() == {"apple"}
    (item,) = collection.add_examples(1, plum="4")
    assert predict_labels() == {"plum"}
    collection.call("PATCH", f"/gallery/{item}", json={"label": "fig"}).raise_for_status()
    assert predict_labels() == {"fig"}
    collection.call("DELETE", f"/gallery/{item}").raise_for_status()
    assert predict_labels() == {"apple"}


def test_concurrent_writers_read_their_writes(collection):
    def add_and_classify(number):
        image = IMAGES[str(number % 10)][number // 10]
        collection.add(image, label=f"item {number}")
        return collection.classify(image)["label"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(add_and_classify, range(30))) == [f"item {n}" for n in range(30)]


def test_labels_restrict_the_classifier_and_batch_route_matches(collection):
    collection.add_examples(3, apple="3", pear="7", plum="4")
    image, labels = IMAGES["3"][-1], ["plum", "pear", "plum"]
    prediction = collection.classify(image, labels=labels)
    assert sorted(score["label"] for score in prediction["scores"]) == ["pear", "plum"]
    assert not prediction["confident"]
    files, params = [("file", image), ("file", b"junk")], {"collection": collection.name}
    good, bad = collection.call("POST", "/classify/batch", files=files, params=params).json()[
        "results"
    ]
    assert good["probability"] == pytest.approx(collection.classify(image)["probability"])
    assert (good["label"], bad["error"]["code"]) == ("apple", "not_an_image")


def test_invalid_collections_and_options_are_rejected(collection):
    image = IMAGES["3"][0]
    for response in (
        collection.post("/classify", image),
        collection.post("/tag", image),
        collection.report(),
    ):
        assert get_status_and_code(response) == (422, "no_examples")
    collection.add_examples(1, apple="3")
    assert get_status_and_code(collection.post("/classify", image, labels="pear")) == (
        422,
        "no_examples",
    )
    assert get_status_and_code(collection.post("/classify", image, template="x")) == (
        422,
        "bad_template",
    )
    assert get_status_and_code(collection.call("GET", "/collections/%00/report"))[0] == 422


def test_report_lists_the_mislabelled_item(collection):
    collection.add_examples(1, fig="0")
    assert collection.report().json()["accuracy"] is None
    collection.add_examples(7, apple="3", pear="7")
    mislabelled = collection.add(IMAGES["7"][-1], label="apple")
    report = collection.report().json()
    assert [(entry["item"]["id"], entry["suggested"]) for entry in report["suspects"]] == [
        (mislabelled, "pear")
    ]
    assert report["accuracy"] == pytest.approx(14 / 15)
    assert report["labels"] == [
        {"label": "apple", "count": 8, "accuracy": 7 / 8, "confused_with": "pear"},
        {"label": "fig", "count": 1, "accuracy": None, "confused_with": None},
        {"label": "pear", "count": 7, "accuracy": 1, "confused_with": None},
    ]


def test_samples_collection_has_a_report(collection):
    collection.name = "samples"
    assert collection.report().json()["accuracy"] > 0.95


def test_zero_shot_tags_are_independent_and_agree_with_confident(collection):
    image, labels = IMAGES["7"][0], ["3", "odd", "7", "even"]
    collection.add(image)  # with no tags
    tags_by_label = collection.tag(image, labels=labels)
    assert list(tags_by_label) == labels
    assert collection.list_present_tags(image, labels=labels) == ["odd", "7"]
    for label, tag in tags_by_label.items():
        request = {"content": image, "params": {"labels": label}}
        assert collection.call("POST", "/tag", **request).json()["tags"] == [
            pytest.approx(tag, abs=1e-4)
        ]
        assert collection.call("POST", "/classify", **request).json()["confident"] == tag["present"]
    default_tags = collection.call("POST", "/tag", content=image).json()["tags"]
    assert [tag["label"] for tag in default_tags] == list(IMAGES)


def test_tags_are_learned_and_an_untagged_item_is_not_a_negative_example(collection):
    for digit, tags in {"8": ["loop", "curvy"], "3": "curvy", "1": []}.items():
        for image in IMAGES[digit][:6]:
            collection.add_tagged(image, tags)
    eight = IMAGES["8"][-1]
    present_tags = [collection.list_present_tags(IMAGES[digit][-1]) for digit in "8314"]
    assert present_tags == [["curvy", "loop"], ["curvy"], [], []]
    before = collection.tag(eight)
    collection.add(eight, label="untagged")
    mixed = collection.tag(eight, labels=["even", "loop", "odd"])
    assert mixed["loop"] == pytest.approx(before["loop"])
    assert [tag["present"] for tag in mixed.values()] == [True, True, False]
    collection.add_tagged(eight, [])
    assert collection.list_present_tags(eight) == []


def test_confident_means_fit_of_at_least_half(collection):
    collection.add_examples(8, apple="3", pear="7")
    known, unknown = (collection.classify(IMAGES[digit][-1]) for digit in "70")
    assert 0 <= unknown["fit"] < 0.5 <= known["fit"] <= 1
    request = {"content": IMAGES["7"][0], "params": {"labels": "odd"}}
    (tag,) = collection.call("POST", "/tag", **request).json()["tags"]
    fit = collection.call("POST", "/classify", **request).json()["fit"]
    assert fit == pytest.approx(tag["probability"], abs=1e-4)


def test_duplicate_of_an_example_reports_its_id(collection):
    ids = collection.add_examples(3, apple="3", pear="7")
    assert collection.classify(IMAGES["7"][1])["example"] == ids[4]
    assert collection.classify(IMAGES["7"][-1])["example"] is None


def test_report_lists_an_outlier_but_no_mislabelled_example_as_outliers(collection):
    collection.add_examples(12, apple="3", pear="7")
    collection.add(IMAGES["7"][-1], label="apple")
    outlier = collection.add(IMAGES["0"][0], label="pear")
    assert [entry["item"]["id"] for entry in collection.report().json()["strays"]] == [outlier]


def test_tagging_with_an_unknown_collection_responds_404(collection):
    image = IMAGES["7"][0]
    assert get_status_and_code(collection.post("/tag", image, labels="odd")) == (404, "not_found")
    collection.add(image)
    assert collection.list_present_tags(image, labels="odd") == ["odd"]


def test_nfd_and_nfc_labels_are_equal(collection):
    collection.add_examples(1, **{"cafe\u0301": "3", "tea": "7"})
    for spelling in ("caf\u00e9", "cafe\u0301"):
        assert collection.classify(IMAGES["3"][0], labels=spelling)["label"] == "caf\u00e9"


def test_new_model_responds_503_until_every_example_is_embedded(tmp_path, tiny_model):
    with serve(state_dir=tmp_path) as old:
        collection = Collection(old)
        collection.add_examples(3, apple="3", pear="7")
    # Hold the lock as another worker would, so that nothing is embedded before the first request.
    job_lock = FileLock(tmp_path / f"embedding-{find_model(tiny_model).fingerprint}.lock")
    with job_lock, serve(state_dir=tmp_path, model=tiny_model) as new:
        request = {"content": IMAGES["7"][0], "params": {"collection": collection.name}}
        early = new.client.post("/classify", **request)
        assert (*get_status_and_code(early), early.headers["Retry-After"]) == (
            503,
            "examples_pending",
            "2",
        )
        wait_until(lambda: new.client.post("/classify", **request).status_code != 503)
        assert len(new.client.post("/classify", **request).json()["scores"]) == 2
