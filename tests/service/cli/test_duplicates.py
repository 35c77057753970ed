import csv
import json
from io import BytesIO

from PIL import Image

from service.cli import main
from tests.service.cli.indexing import make_large_jpeg
from tests.tiny import encode_image


def test_groups_are_paths_with_sizes_and_the_best_first(library, capsys):
    large = make_large_jpeg(0, (1600, 1200))
    small = encode_image(Image.open(BytesIO(large)).resize((400, 300)), "JPEG")
    library.write(
        {"=small.jpg": small, "large.jpg": large, "other.jpg": make_large_jpeg(1, (400, 300))}
    ).index()
    capsys.readouterr()

    def run_duplicates(*options):
        gallery_flags = ["--url", library.server.url, "--collection", library.collection]
        assert main(["duplicates", *options, *gallery_flags]) == 0
        return capsys.readouterr()

    paths = [f"{library.root}/large.jpg", f"{library.root}/=small.jpg"]
    out, err = run_duplicates()
    assert [line.split() for line in out.strip().splitlines()] == [
        ["best", "1600x1200", f"{len(large) / 1000:.1f}", "kB", paths[0]],
        ["400x300", f"{len(small) / 1000:.1f}", "kB", paths[1]],
    ]
    assert err.startswith("1 group, with 1 redundant file")
    (group,) = json.loads(run_duplicates("--json").out)
    assert [(item["path"], item["best"]) for item in group] == [(paths[0], True), (paths[1], False)]
    rows = list(csv.DictReader(run_duplicates("--csv").out.splitlines()))
    assert [(row["group"], row["path"], row["bytes"], row["name"]) for row in rows] == [
        ("1", paths[0], str(len(large)), "large.jpg"),
        ("1", paths[1], str(len(small)), "'=small.jpg"),
    ]
    assert 'There is no label "absent"' in run_duplicates("--label", "absent").err
    assert len(list(library.root.iterdir())) == 3
