import csv
import json
import os

import pytest

from service.cli import main
from tests.service.gallery.api_helpers import add_item


@pytest.fixture
def search(library, capsys):
    def search(*words, status=0):
        capsys.readouterr()
        gallery_flags = ["--url", library.server.url, "--collection", library.collection]
        assert main(["search", *map(str, words), *gallery_flags]) == status
        out, err = capsys.readouterr()
        return out or err

    return search


def test_hits_are_printed_as_paths(library, search):
    library.write({"x/a.png": 1, "y/b.png": 2}).index()
    add_item(library.server, 3, id="uploaded", collection=library.collection)
    assert search(library.root / "y/b.png", "-k", 1) == f"1.000  {library.root}/y/b.png\n"
    paths = {line.split()[1] for line in search("a", "red", "thing").splitlines()}
    assert paths == {f"{library.root}/x/a.png", f"{library.root}/y/b.png", "uploaded"}
    (hit,) = json.loads(search("red", "--json", "--where", '{"path": "x/a.png"}'))
    assert (hit["path"], hit["label"]) == (f"{library.root}/x/a.png", "x")
    assert "There is no file absent.jpg" in search("absent.jpg", status=1)


def test_a_file_name_is_a_text_query_unless_the_file_exists(library, search):
    library.write({"DSC_4000.png": 1, "DSC_4001.png": 2, "DSC_4002.png": 3}).index()
    (hit,) = json.loads(search("dsc_4001.PNG", "-k", 1, "--json"))
    assert (hit["name"], bool(hit["matched"])) == ("DSC_4001.png", True)

    photo = library.root / "DSC_4000.png"
    query = {"text": "a red square", "not_text": "blue", "collection": library.collection}
    response = library.server.client.post(
        "/similar", params=query, content=photo.read_bytes()
    ).json()
    hits = json.loads(search(photo, "a red", "square", "--not", "blue", "--json"))
    similarities = [hit["similarity"] for hit in response["results"]]
    assert [hit["similarity"] for hit in hits] == pytest.approx(similarities, abs=1e-3)
    assert "one image at a time" in search(photo, photo, status=1)


@pytest.mark.parametrize(
    ("where", "explanation"),
    [
        ({"prize": 9}, 'There is no field "prize". Did you mean "price"?'),
        ({"$or": [{"Brand": {"$exists": True}}]}, 'Did you mean "brand"?'),
        ({"brand": "mcacme"}, 'the field "brand" has "McAcme", not "mcacme"'),
        ({"tags": {"$in": ["SALE"]}}, 'the field "tags" has "sale", not "SALE"'),
        (
            {"price": {"$lt": "20"}},
            '"price" is of type number, such as 9, and "20" is of type text',
        ),
        ({"code": 7013}, '"code" is of type text, such as "7013", and 7013 is of type number'),
    ],
)
def test_an_empty_result_is_explained(library, search, where, explanation):
    metadata = {"brand": "McAcme", "price": 9, "code": "7013", "tags": ["sale"]}
    add_item(
        library.server,
        0,
        label="Café",
        collection=library.collection,
        metadata=json.dumps(metadata),
    )
    assert explanation in search("red", "--where", json.dumps(where))
    assert 'Did you mean "Café"?' in search("red", "--label", "café")
    valid_where = '{"brand": "McAcme", "price": {"$gt": 9}}'
    assert search("red", "--where", valid_where) == "No item matches the filters.\n"


def test_full_matches_are_separated_and_their_absence_is_reported(library, run_command):
    library.write({"QT-7013.png": 1, "other.png": 2}).index()
    gallery_flags = ("--url", library.server.url, "--collection", library.collection)
    out, err = run_command("search", "QT-7013", *gallery_flags)
    assert out.split()[1::2] == [f"{library.root}/QT-7013.png", f"{library.root}/other.png"]
    assert err == "Full matches:\nOther results:\n"
    assert run_command("search", "QT-9999", *gallery_flags).err.startswith("No full match")
    assert run_command("search", library.root / "other.png", *gallery_flags).err == ""


def test_group_by_with_csv(library, run_command):
    for seed, sku in enumerate(["=A1", "=A1", "B2"]):
        metadata = json.dumps({"sku": sku, "tags": ["new", "sale"]})
        add_item(library.server, seed, collection=library.collection, metadata=metadata)
    command = ("search", "sale", "--url", library.server.url, "--collection", library.collection)
    rows = csv.DictReader(run_command(*command, "--group-by", "sku", "--csv").out.splitlines())
    columns = ("metadata.sku", "group_size", "metadata.tags", "full_match")
    assert sorted([row[column] for column in columns] for row in rows) == [
        ["'=A1", "2", "new|sale", "True"],
        ["B2", "1", "new|sale", "True"],
    ]
    assert "(sku =A1: 2 items)" in run_command(*command, "--group-by", "sku").out
    assert 'Did you mean "sku"?' in run_command(*command, "--group-by", "SKU").err


def test_a_path_that_is_not_utf8_is_printed_as_it_is_on_disk(library, capsysbinary):
    paths = ["d\udce9/caf\udce9.png", "d\udce9/caf\udce8.png", "d\udce8/caf\udce9.png"]
    library.write(dict.fromkeys(paths, 0))  # copies, so that only the names differ
    assert main(library.build_command()) == 0
    expected = {str(library.root / path) for path in paths}

    def get_output(*arguments):
        capsysbinary.readouterr()
        gallery_flags = ["--url", library.server.url, "--collection", library.collection]
        assert main([*arguments, *gallery_flags]) == 0
        return os.fsdecode(capsysbinary.readouterr().out)

    assert set(get_output("search", "red").split()[1::2]) == expected
    rows = csv.DictReader(get_output("duplicates", "--csv").splitlines())
    assert {row["path"] for row in rows} == expected
    library.server.client.delete(f"/collections/{library.collection}?trash=true")
    assert {item["path"] for item in json.loads(get_output("trash", "--json"))} == expected
