import json

import pytest


@pytest.fixture
def run_trash(library, run_command):
    return lambda *arguments, **options: run_command(
        "trash", *arguments, "--url", library.server.url, **options
    )


def test_items_are_listed_restored_and_erased(library, run_trash):
    items = library.write({"x/a.png": 1, "x/b.png": 2, "y/c.png": 3}).index()
    library.server.client.delete(f"/collections/{library.collection}?trash=true")
    collection = ("--collection", library.collection)
    header, *rows = run_trash(*collection).out.splitlines()
    assert header.split()[:3] == ["entry", "id", "reason"]
    assert {row.split()[-1] for row in rows} == {f"{library.root}/{path}" for path in items}

    assert run_trash("restore", items["x/a.png"]["id"]).out == "Restored 1 item.\n"
    assert library.get_items_by_path() == {"x/a.png": items["x/a.png"]}
    assert run_trash("empty", "--label", "x", *collection).out == "Erased 1 item.\n"
    (remaining,) = json.loads(run_trash("list", "--json", *collection).out)
    assert (remaining["path"], remaining["reason"]) == (f"{library.root}/y/c.png", "deleted")
    assert json.loads(run_trash("empty", "--all", "--json").out)["deleted"] >= 1
    assert run_trash().err == "The trash is empty.\n"


def test_restoring_by_reason_undoes_a_prune_but_not_a_deletion(library, run_trash):
    items = library.write({"pruned.png": 1, "deleted.png": 2, "kept.png": 3}).index()
    library.server.client.delete(f"/gallery/{items['deleted.png']['id']}?trash=true")
    library.remove("pruned.png")
    library.index("--prune")
    run_trash("restore", "--reason", "pruned", "--collection", library.collection)
    assert library.get_items_by_path().keys() == {"pruned.png", "kept.png"}


def test_missing_or_invalid_filters_change_nothing(library, run_trash):
    library.write({"a.png": 1}).index()
    library.server.client.delete(f"/collections/{library.collection}?trash=true")
    assert "--all" in run_trash("empty", status=1).err
    assert "--all" in run_trash("empty", "--all", "--label", "x", status=1).err
    assert "Nothing in the trash matches" in run_trash("restore", "absent", status=1).err
    for empty_filter in ("--label", ""), ("--where", "{}"):
        run_trash("empty", *empty_filter, "--collection", library.collection, status=1)
    for wheres in ['{"n": {"$gt": 1}, "n": {"$lt": 5}}'], ['{"a": 1}', '{"b": 1}'], ["null"]:
        with pytest.raises(SystemExit):
            run_trash("empty", *(f"--where={where}" for where in wheres))
    assert len(json.loads(run_trash("--json", "--collection", library.collection).out)) == 1
