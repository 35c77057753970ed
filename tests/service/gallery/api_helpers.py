"""Gallery requests that several test modules make."""

from tests.tiny import make_random_png


def add_item(server, seed, **options):
    response = server.client.post("/gallery", params=options, content=make_random_png(seed))
    assert response.status_code == 201, response.text
    return response.json()


def post_similar(server, seed, **options):
    response = server.client.post("/similar", params=options, content=make_random_png(seed))
    assert response.status_code == 200, response.text
    return response.json()


def find_similar_ids(server, seed, **options):
    return [result["id"] for result in post_similar(server, seed, **options)["results"]]


def list_all_items(server, path="/gallery", **options):
    """Return the items of all pages, by following `next`."""
    page = server.client.get(path, params=options).json()
    items = page["items"]
    while page["next"]:
        page = server.client.get(page["next"]).json()
        items += page["items"]
    assert len(items) == page["total"]
    return items


def clear_gallery(server):
    match_all = '{"-": {"$exists": false}}'
    server.client.delete("/gallery", params={"where": match_all}).raise_for_status()
    server.client.delete("/trash", params={"all": True}).raise_for_status()


def get_status_and_code(response):
    return response.status_code, response.json()["error"]["code"]
