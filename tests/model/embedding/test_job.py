import errno
import hashlib
import io
import os
import shutil
import tarfile

import numpy as np
import pyarrow.parquet as pq
import pytest

from model.embedding import output
from model.embedding.encoder import BatchEncoder, EncoderConfig
from model.embedding.inputs import list_inputs
from model.embedding.job import run_embedding_job
from model.embedding.resume import RowCounts
from model.errors import ClipserveError
from model.images.decode import DEFAULT_LIMITS, ImageLimits, open_image
from model.runtime import find_model, load_model
from model.utils.batches import batched
from tests.tiny import make_random_png, save_tiny_model

IMAGE_COUNT = 7


@pytest.fixture(scope="module")
def model(tiny_model):
    return load_model(tiny_model, "cpu", "torch", threads=1)


@pytest.fixture
def photos(tmp_path):
    directory = tmp_path / "photos"
    directory.mkdir()
    for index in range(IMAGE_COUNT):
        (directory / f"{index}.png").write_bytes(make_random_png(index))
    return directory


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "vectors"


@pytest.fixture
def run_job(tiny_model, output_directory, monkeypatch):
    """Run a job in this process, with parts of three rows."""
    monkeypatch.setattr(output, "MAX_PART_ROWS", 3)

    def run(*inputs, model_directory=tiny_model, limits=DEFAULT_LIMITS, interrupt_after=None):
        def encode_images(schema, images):
            config = EncoderConfig(str(model_directory), False, "torch", "fp32", limits, schema)
            encoder = BatchEncoder(config, "cpu", thread_count=1)
            for index, batch in enumerate(batched(images, 2)):
                if index == interrupt_after:
                    raise KeyboardInterrupt
                yield encoder.encode_batch(batch)

        artifact = find_model(model_directory)
        return run_embedding_job(list_inputs(inputs), output_directory, artifact, encode_images)

    return run


def read_rows(directory):
    """Return the rows by file name, which must be unique."""
    rows = pq.read_table(directory).to_pylist()
    rows_by_name = {row["path"].rpartition("/")[2]: row for row in rows}
    assert len(rows_by_name) == len(rows)
    return rows_by_name


def assert_row_matches(row, data, model):
    assert (row["sha256"], row["error"]) == (hashlib.sha256(data).hexdigest(), None)
    (expected,) = model.encode_images([model.preprocess_image(open_image(data))])
    np.testing.assert_allclose(row["embedding"], expected, atol=1e-5)


def test_each_image_has_one_row_with_its_embedding(run_job, photos, output_directory, model):
    assert run_job(photos, photos / "3.png") == RowCounts(embedded=IMAGE_COUNT)
    rows = read_rows(output_directory)
    assert {row["path"] for row in rows.values()} == set(map(str, photos.iterdir()))
    for name, row in rows.items():
        assert_row_matches(row, (photos / name).read_bytes(), model)
    schema = pq.read_table(output_directory).schema
    assert schema.field("embedding").type.list_size == model.config.dim
    assert schema.metadata[b"model_fingerprint"].decode() == model.fingerprint
    assert "text" not in schema.names


def test_a_corrupt_file_is_an_error_row_until_it_changes(run_job, photos, output_directory, model):
    (photos / "0.png").write_bytes(make_random_png(0)[:100])
    (photos / "1.png").write_bytes(b"")
    (photos / "2.png").write_bytes(b"<html>")
    assert run_job(photos) == RowCounts(embedded=IMAGE_COUNT, errors=3)
    rows = read_rows(output_directory)
    assert "truncated" in rows["0.png"]["error"] and rows["0.png"]["embedding"] is None
    assert_row_matches(rows["3.png"], make_random_png(3), model)
    (photos / "0.png").write_bytes(make_random_png(0))
    assert run_job(photos) == RowCounts(embedded=1, unchanged=IMAGE_COUNT - 1, errors=2)


def test_an_image_over_a_limit_is_retried(run_job, photos):
    assert run_job(photos, limits=ImageLimits(max_pixels=10)).errors == IMAGE_COUNT
    assert run_job(photos) == RowCounts(embedded=IMAGE_COUNT)


def test_a_second_run_embeds_only_new_and_changed_files(run_job, photos, output_directory, model):
    run_job(photos)
    (photos / "0.png").write_bytes(make_random_png(100))
    (photos / "new.png").write_bytes(make_random_png(101))
    (photos / "1.png").unlink()
    os.utime(photos / "5.png", (0, 0))
    assert run_job(photos) == RowCounts(embedded=2, unchanged=IMAGE_COUNT - 2, removed=1)
    rows = read_rows(output_directory)
    assert rows.keys() == {file.name for file in photos.iterdir()}
    for name, row in rows.items():
        assert_row_matches(row, (photos / name).read_bytes(), model)


def test_a_run_with_no_change_writes_nothing(run_job, photos, output_directory):
    def get_part_inodes():
        return {part: part.stat().st_ino for part in output.list_parts(output_directory)}

    run_job(photos)
    expected = get_part_inodes()
    assert run_job(photos) == RowCounts(unchanged=IMAGE_COUNT)
    assert get_part_inodes() == expected


def test_the_rows_of_another_input_are_retained(run_job, photos, output_directory, tmp_path):
    run_job(photos)
    shutil.rmtree(photos)
    (tmp_path / "other.png").write_bytes(make_random_png(100))
    assert run_job(tmp_path / "other.png") == RowCounts(embedded=1, from_other_sources=IMAGE_COUNT)
    photos.mkdir()  # like the mount point of a volume that is not mounted
    with pytest.raises(ClipserveError, match="contains no images"):
        run_job(photos)
    assert len(read_rows(output_directory)) == IMAGE_COUNT + 1


def test_an_interrupted_job_saves_its_rows_and_resumes(run_job, photos, output_directory):
    with pytest.raises(KeyboardInterrupt):
        run_job(photos, interrupt_after=1)
    (temporary_file := output_directory / ".part-1.parquet.0123.part").write_bytes(b"PAR1")
    assert run_job(photos) == RowCounts(embedded=IMAGE_COUNT - 2, unchanged=2)
    assert len(read_rows(output_directory)) == IMAGE_COUNT and not temporary_file.exists()


def test_a_table_adds_every_caption_to_existing_output(run_job, photos, output_directory, model):
    run_job(photos)
    table = photos.parent / "captions.csv"
    table.write_text(
        "image,caption\nphotos/0.png,a red square\nphotos/0.png,a photo\nphotos/1.png,red\n"
        "photos/2.png,\nphotos/missing.png,a square\n"
    )
    expected_counts = RowCounts(embedded=3, unchanged=1, from_other_sources=4, errors=1)
    assert run_job(table) == expected_counts
    rows = read_rows(output_directory)
    row = rows["0.png"]
    assert (row["text"], row["additional_texts"]) == ("a red square", ["a photo"])
    actual = [row["text_embedding"], *row["additional_text_embeddings"]]
    np.testing.assert_allclose(
        actual, model.encode_texts(["a red square", "a photo"])[0], atol=1e-5
    )
    assert rows["2.png"]["text"] is rows["6.png"]["text_embedding"] is None
    assert "No such file" in rows["missing.png"]["error"]

    table.write_text(table.read_text().replace("1.png,red", "1.png,blue"))
    assert run_job(table).embedded == 1
    assert read_rows(output_directory)["1.png"]["text"] == "blue"


def test_an_unmounted_volume_loses_no_embedding(run_job, photos, output_directory, model):
    table = photos.parent / "images.csv"
    table.write_text(f"image,label\n{photos}/0.png,cat\n{photos}/1.png,dog\n")
    run_job(table)
    shutil.rmtree(photos)
    assert run_job(table) == RowCounts(unchanged=2)
    row = read_rows(output_directory)["0.png"]
    assert_row_matches(row, make_random_png(0), model)
    assert "text" not in row  # a class is not a caption


def test_an_unreadable_subdirectory_loses_no_embedding(run_job, photos, output_directory, tmp_path):
    (volume := tmp_path / "volume").mkdir()
    (volume / "linked.png").write_bytes(make_random_png(99))
    (photos / "link").symlink_to(volume)
    run_job(photos)
    expected = pq.read_table(output_directory)
    volume.rename(tmp_path / "unmounted")
    assert run_job(photos) == RowCounts(unchanged=expected.num_rows)
    assert pq.read_table(output_directory) == expected


def test_a_rewritten_shard_embeds_only_its_changed_members(
    run_job, tmp_path, output_directory, model
):
    def write_shard(*members):
        with tarfile.open(tmp_path / "0.tar", "w") as shard:
            for name, data in members:
                header = tarfile.TarInfo(name)
                header.size = len(data)
                shard.addfile(header, io.BytesIO(data))
        return tmp_path / "0.tar"

    first_sample = ("a.png", make_random_png(0)), ("a.txt", b"a photo")
    assert run_job(write_shard(*first_sample, ("b.png", make_random_png(1)))).embedded == 2
    shard = write_shard(("b.png", make_random_png(2)), *first_sample)
    assert run_job(shard) == RowCounts(embedded=1, unchanged=1)
    rows = read_rows(output_directory)
    assert (rows["a.png"]["path"], rows["a.png"]["text"]) == (f"{shard}/a.png", "a photo")
    assert_row_matches(rows["b.png"], make_random_png(2), model)


def test_a_file_name_that_is_not_utf8_is_escaped(run_job, photos, output_directory):
    (photos / "0.png").rename(photos / os.fsdecode(b"caf\xe9.png"))
    run_job(photos)
    assert read_rows(output_directory)["caf\\xe9.png"]["error"] is None
    assert run_job(photos) == RowCounts(unchanged=IMAGE_COUNT)


def test_the_output_of_another_model_is_rejected(run_job, photos, output_directory, tmp_path):
    run_job(photos)
    expected = read_rows(output_directory)
    (photos / "0.png").unlink()
    with pytest.raises(ClipserveError, match="another model"):
        run_job(photos, model_directory=save_tiny_model(tmp_path / "other", seed=1))
    assert read_rows(output_directory) == expected


def test_an_unrelated_directory_is_rejected(run_job, photos, output_directory):
    shutil.copytree(photos, output_directory)
    with pytest.raises(ClipserveError, match="new or empty directory"):
        run_job(photos)


def test_a_concurrent_job_is_rejected(run_job, photos, output_directory):
    with (
        output.lock_output_directory(output_directory),
        pytest.raises(ClipserveError, match="Another `clipserve embed`"),
    ):
        run_job(photos)


def test_a_corrupt_part_is_named(run_job, photos, output_directory):
    run_job(photos)
    part = output.list_parts(output_directory)[0]
    part.write_bytes(part.read_bytes()[:-10])
    with pytest.raises(ClipserveError, match=part.name):
        run_job(photos)
    part.unlink()
    run_job(photos)
    assert len(read_rows(output_directory)) == IMAGE_COUNT


def test_a_full_disk_is_a_clear_error(run_job, photos, output_directory, monkeypatch):
    def write_until_full(table, path, **options):
        path.write_bytes(b"PAR1")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run_job(photos / "0.png")
    with monkeypatch.context() as patch:
        patch.setattr(pq, "write_table", write_until_full)
        with pytest.raises(ClipserveError, match="No space left on device"):
            run_job(photos)
    assert len(read_rows(output_directory)) == 1
    assert run_job(photos) == RowCounts(embedded=IMAGE_COUNT - 1, unchanged=1)
