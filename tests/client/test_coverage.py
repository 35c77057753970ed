"""The client has every option of every route."""

import re
from pathlib import Path

import pytest

SEVEN = Path(__file__).parents[2] / "examples/seven.jpg"
EXCLUDED_ROUTES = ("/folders/", "/v1/", "/dates")  # used only by the CLI, OpenAI clients or the UI
EQUIVALENT_ROUTES = {("GET", "/embed"): ("POST", "/embed")}  # the same options, in a body


def call_with_every_option(client, directory):
    """Call a real service, so that a misnamed option fails too."""
    collection = {"collection": "coverage"}
    filters = collection | {"label": ["7"], "where": {"n": 1}}
    fields = collection | {"label": "7", "name": "seven", "metadata": {"n": 1}}
    ids = [f"coverage-{n}" for n in range(4)]
    client.add(SEVEN, id=ids[0], **fields)
    client.add(SEVEN, deduplicate=True, **collection)
    client.add_many([SEVEN], deduplicate=True, **collection)
    per_item_fields = {"labels": ["7"] * 3, "names": ["seven"] * 3, "metadata": [{"n": 1}] * 3}
    client.add_many([SEVEN] * 3, ids=ids[1:], **per_item_fields, **collection)

    scoring_options = collection | {"labels": ["7"], "template": "{}"}
    client.classify(SEVEN, k=1, **scoring_options)
    client.classify_many([SEVEN], k=1, **scoring_options)
    client.tag(SEVEN, **scoring_options)
    client.report("coverage", template="{}", limit=1)
    client.read(SEVEN, region=(0, 0, 50, 50), pattern=r"\d", page=1, caption="total")
    client.page_image(SEVEN, page=1)
    client.preview(SEVEN)
    client.embed_texts("seven")
    for get_status in client.model, client.healthy, client.ready, client.metrics, client.store:
        get_status()
    client.collections()

    ranking_options = filters | {
        "not_text": "one",
        "k": 1,
        "offset": 0,
        "check_fit": True,
        "group_by": "n",
    }
    client.search("seven", **ranking_options)
    ranking_options |= {"text_weight": 2, "min_similarity": 0, "exact": True}
    client.similar(SEVEN, text="seven", **ranking_options)
    client.similar(id=ids[0], text="seven", **ranking_options)
    client.similar(embedding=client.get(ids[0], embedding=True).embedding)
    list(client.items(sort="n", limit=1, embedding=True, **filters))
    list(client.duplicates(min_similarity=0.9, compare_pixels=True, limit=1, **filters))
    client.fields(values=1, **filters)
    client.image(ids[0], size=8)

    client.export_gallery(directory, full=True, **collection)
    client.import_gallery(directory)

    client.update(ids[0], **fields)
    client.update_where(fields, **filters)
    client.keep(ids[0], remove=ids[1])
    client.delete(ids[2], trash=True)
    client.delete_where(trash=True, **filters)
    entries = [item.entry for item in client.trash(**collection)]
    client.trashed_image(entries[0], size=8)
    trash_filters = filters | {
        "id": ids,
        "entry": entries,
        "max_entry": entries[0],
        "reason": "deleted",
    }
    list(client.trash(limit=1, **trash_filters))
    client.restore(**trash_filters)
    client.empty_trash(**trash_filters)
    client.restore(all=True)
    client.rename_collection("coverage", "renamed")
    client.delete_collection("renamed", trash=True)
    client.empty_trash(all=True)


def get_option_names(operation):
    names = {
        parameter["name"]
        for parameter in operation.get("parameters", ())
        if parameter["in"] == "query"
    }
    for media_type in operation.get("requestBody", {}).get("content", {}).values():
        names |= media_type["schema"].get("properties", {}).keys()
    return names - {"file", "image", "cursor"}  # uploads, and the cursor from the `next` URL


@pytest.fixture
def sent_requests(client, monkeypatch):
    """A list that records the method, path and option names of each request."""
    requests, send = [], client.http.send

    def record_request(method, path, options=None, **kwargs):
        names = {name for name, value in (options or {}).items() if value is not None}
        body = kwargs.get("body")
        requests.append((method, path, names.union(body if isinstance(body, dict) else ())))
        return send(method, path, options, **kwargs)

    monkeypatch.setattr(client.http, "send", record_request)
    return requests


def test_no_route_or_option_is_missing(client, sent_requests, tmp_path):
    call_with_every_option(client, tmp_path)
    missing = {}
    for route, operations in client.http.json("GET", "/openapi.json")["paths"].items():
        for method, operation in operations.items():
            key = method.upper(), route
            expected_method = EQUIVALENT_ROUTES.get(key, key)[0]
            pattern = re.sub(r"{.*?}", "[^/]+", route)
            sent_option_sets = [
                names
                for sent_method, path, names in sent_requests
                if sent_method == expected_method and re.fullmatch(pattern, path)
            ]
            unsent_options = get_option_names(operation).difference(*sent_option_sets)
            if key == ("POST", "/similar"):
                # A search by `id` has no image, so the client uses GET.
                unsent_options.discard("id")
            if (unsent_options or not sent_option_sets) and not route.startswith(EXCLUDED_ROUTES):
                missing[key] = unsent_options or "the whole route"
    assert missing == {}
