import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from model.data.reading import load_pixels
from model.errors import ClipserveError
from model.training.custom import dataset, loader
from model.training.custom.dataset import ImageDataset
from model.training.distributed import DistributedContext
from tests.model.training.custom.datasets import write_classes
from tests.tiny import make_tiny_config


@pytest.fixture
def root(tmp_path):
    return write_classes(tmp_path / "set")


def load_dataset(path, **options) -> ImageDataset:
    return ImageDataset(
        path, make_tiny_config(), DistributedContext(torch.device("cpu")), **options
    )


def read_contents(data, rows):
    return {data.references[row].read_bytes() for row in rows}


def test_directories_are_labels_and_each_has_images_held_out(root):
    data = load_dataset(root)
    assert data.labels == ("blue", "green", "red")
    assert Counter(data.texts[row][0] for row in data.validation_rows) == dict.fromkeys(
        data.labels, 2
    )
    assert sorted([*data.training_rows, *data.validation_rows]) == list(range(30))


def test_copies_and_new_names_do_not_move_an_image_across_the_split(root):
    before = load_dataset(root)
    held_out = read_contents(before, before.validation_rows)
    for file in list(root.glob("*/*.png")):
        shutil.copy(file, file.with_name(f"0 copy of {9 - int(file.stem)}.png"))
    data = load_dataset(root)
    assert read_contents(data, data.validation_rows) == held_out
    assert not held_out & read_contents(data, data.training_rows)
    assert "30 copies merged" in data.description


def test_a_copy_in_another_class_has_both(root):
    shutil.copy(root / "blue/0.png", root / "red/copy.png")
    assert load_dataset(root).texts[0] == ("blue", "red")


def test_system_files_are_ignored_and_unreadable_images_named_and_counted(root, capsys):
    for name in (".DS_Store", "red/Thumbs.db", "red/._0.png", "red/empty.jpg"):
        (root / name).touch()
    (root / "blue/0.png").write_bytes((root / "blue/0.png").read_bytes()[:200])
    assert len(load_dataset(root)) == 29
    assert [line.partition(": The")[0] for line in capsys.readouterr().err.splitlines()] == [
        "Skipped unreadable images: 2",
        f"  {root / 'blue/0.png'}",
        f"  {root / 'red/empty.jpg'}",
    ]


def test_a_mostly_unreadable_set_is_an_error(root):
    for file in sorted(root.glob("*/*.png"))[:16]:
        file.write_text("not an image")
    with pytest.raises(ClipserveError, match="16 of 30 images cannot be read"):
        load_dataset(root)


def test_a_streamed_set_gives_the_same_pixels_and_notices_a_deleted_file(root, monkeypatch):
    rows = np.array([7, 0, 29, 7])
    in_memory = load_dataset(root)
    monkeypatch.setattr(dataset, "MAX_CACHE_BYTES", 0)
    streamed = load_dataset(root)
    assert np.array_equal(streamed.load_pixels(rows), in_memory.load_pixels(rows))
    (root / "blue/0.png").unlink()
    assert len(in_memory.load_pixels(rows)) == 4
    with pytest.raises(ClipserveError, match=r"changed during the run.*0\.png"):
        streamed.load_pixels(rows)


def test_unusable_directories_name_the_cause(tmp_path):
    write_classes(tmp_path / "splits/train")
    write_classes(tmp_path / "splits/test")
    write_classes(tmp_path / "one", colours={"red": (200, 30, 30)})
    write_classes(tmp_path / "few", count=1)
    causes = {
        "splits": "are splits, not classes",
        "splits/train/red": "neither class directories nor",
        "one": "only the class 'red'",
        "few": "3 distinct images",
        "nowhere": "There is no",
    }
    for name, cause in causes.items():
        with pytest.raises(ClipserveError, match=cause):
            load_dataset(tmp_path / name)


@pytest.fixture
def threaded_lazy_decoding(monkeypatch):
    monkeypatch.setattr(dataset, "MAX_EAGER_IMAGES", 0)
    monkeypatch.setattr(loader, "create_process_pool", ThreadPoolExecutor)


def test_a_large_set_is_decoded_on_demand_with_the_same_split(root, request, monkeypatch):
    eager, decoded_paths = load_dataset(root), []

    def record_and_load(reference, preprocessing):
        decoded_paths.append(reference.path)
        return load_pixels(reference, preprocessing)

    request.getfixturevalue("threaded_lazy_decoding")
    monkeypatch.setattr(loader, "load_pixels", record_and_load)
    lazy, rows = load_dataset(root), np.array([3, 20, 3])
    assert (decoded_paths, lazy.description) == ([], eager.description)
    assert np.array_equal(lazy.validation_rows, eager.validation_rows)
    lazy.prefetch(rows)
    for _ in range(2):
        assert np.array_equal(lazy.load_pixels(rows), eager.load_pixels(rows))
    assert sorted(decoded_paths) == [lazy.references[row].path for row in (3, 20)]


def test_a_lazily_decoded_set_skips_and_reports_a_corrupt_image(
    root, threaded_lazy_decoding, capsys
):
    (root / "blue/0.png").write_text("not an image")
    lazy, eager = load_dataset(root), load_dataset(root, lazy=False)
    assert (len(lazy), len(eager)) == (30, 29)
    assert lazy.content_checksum == eager.content_checksum
    capsys.readouterr()
    assert lazy.load(np.array([0, 1, 0]))[1].tolist() == [False, True, False]
    lazy.report_lazy_failures()
    message = capsys.readouterr().err
    assert message.count(f"Skipping {root / 'blue/0.png'}") == 1
    assert "Skipped unreadable images: 1" in message


def test_a_mostly_corrupt_large_set_is_an_error_on_first_use(
    root, threaded_lazy_decoding, monkeypatch
):
    monkeypatch.setattr(dataset, "MIN_FAILURES_TO_ABORT", 5)
    for file in sorted(root.glob("*/*.png"))[:20]:
        file.write_text(f"not an image: {file}")
    with pytest.raises(ClipserveError, match="cannot be read"):
        load_dataset(root).load(np.arange(30))
