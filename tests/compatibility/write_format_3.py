"""Writes tests/compatibility/format_3, in a checkout of commit ff17f7d:

PYTHONPATH=.:client python write_format_3.py OUT POSTGRES_BIN
"""

import json
import lzma
import os
import shutil
import subprocess
import sys
import tempfile
from io import BytesIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import ExifTags, Image
from torch.utils._pytree import tree_map_only

from model.folder.config import InkPreprocessing, LineTower
from model.images.decode import open_image
from model.loaded import load_model
from model.training import loop
from model.training.digits.scenes import Scenes
from model.training.presets import PRESETS
from service.cli import main
from tests.digits import sample_digits, write_small_mnist
from tests.model.training.own.sets import clipserve, write_classes
from tests.service.cli.indexing import Library
from tests.service.gallery.calls import add, listed
from tests.service.gallery.database import Database
from tests.service.serving import serve, wait_for
from tests.tiny import encoded, random_png, tiny_config

TEXTS = ["red", "A Blue square", "7", "数字七"]
METADATA = {"price": 19.99, "stock": 3, "sale": True, "tags": ["red", "leather"], "sku": "QT-7013"}
UPLOADS = [
    {"id": "plain"},
    {"id": "sku 1?é", "label": "七 'seven'", "collection": "catalogue"},
    {"id": "replaced", "label": "red", "collection": "catalogue", "metadata": json.dumps(METADATA)},
    {"id": "decomposed", "label": "the\u0301", "collection": "the\u0301s"},
]
# Format 3 indexes these by ranges of code points.
SCRIPTS = {"ko": "서울에서", "ar": "أحمد", "ja": "京都の東山", "author": "O'Brien", "shelf": 417}
HOME = Path("/tmp/clipserve-format-3")  # galleries record where their folders are


def tiny(preset, **changes):
    small = PRESETS[preset].model_copy(update={"model": tiny_config(**changes)})
    return patch.dict(PRESETS, {preset: small})


def write_models():
    with tiny("small"):
        clipserve("train", "--data", "classes", "--out", "trained", "--epochs", 2, "--samples", 3)
    clipserve("train", "--data", "classes", "--out", "tuned", "--epochs", 2, "--from", "trained")
    line = LineTower(widths=(8, 8, 16), hidden=16)
    architecture = tiny_config().architecture.model_copy(update={"line": line})
    ink = tiny("digits", architecture=architecture, preprocessing=InkPreprocessing(overview=True))
    with ink, patch("model.training.digits.source.SAMPLES_A_DIGIT", 1):
        clipserve("train", "--out", "ink", "--epochs", 8)


def write_checkpoints(name, *options, epochs=2, saves=1):
    """Stops after so many saves. Weights keep only their signs, so that the files compress."""
    save, saved = loop.save_checkpoint, []

    def coarse(tensor):
        return tensor.sign() * tensor.abs().mean() if tensor.ndim > 1 else tensor

    def save_or_stop(file, state):
        save(file, tree_map_only(torch.Tensor, coarse, state))
        saved.append(file)
        if len(saved) == saves:
            raise KeyboardInterrupt

    with patch.object(loop, "save_checkpoint", save_or_stop):
        clipserve("train", "--out", name, "--epochs", epochs, "--precision", "fp32", *options)
    for file in set(saved):
        packed = out / f"{file.name.replace('checkpoint', name)}.xz"
        packed.write_bytes(lzma.compress(file.read_bytes()))


def write_pictures():
    """Enough kinds of picture to reach every branch of the preprocessing."""
    scenes, rng = Scenes(*sample_digits(), "format 3"), np.random.default_rng(0)
    files = []
    for number in range(120):
        picture = Image.fromarray(scenes.draw()[0])
        if number % 4 == 0:
            colours = [tuple(colour) for colour in rng.integers(0, 256, (2, 3)).tolist()]
            inks = [Image.new("RGB", picture.size, colour) for colour in colours]
            picture = Image.composite(*inks, picture)
        if number % 30 == 0:
            picture = picture.resize((700, 660))
        files.append(encoded(picture, "JPEG", quality=70))
    return files


def write_answers(files):
    answers = {f"file {number}": np.frombuffer(file, np.uint8) for number, file in enumerate(files)}
    fingerprints = {}
    for name in ("trained", "tuned", "ink"):
        model = load_model(name, "cpu", "torch")
        pixels = np.stack([model.prepare(open_image(file)) for file in files])
        answers[f"{name} pixels"] = pixels
        answers[f"{name} images"] = model.encode_images(pixels)
        answers[f"{name} texts"] = model.encode_texts(TEXTS)[0]
        if name == "ink":
            answers["strips"] = np.random.default_rng(0).integers(0, 256, (1, 32, 96), np.uint8)
            answers["places"] = model.engine.encode_line(answers["strips"])
        fingerprints[name] = model.fingerprint
        for for_people in ("README.md", "metrics.jsonl", "loss.png"):
            Path(name, for_people).unlink()
        shutil.copytree(name, out / name)
    np.savez_compressed(out / "answers.npz", **answers)
    return fingerprints


def camera_jpeg(seed):
    """Large enough that `index` keeps a reduced copy, unless it is told to keep the original."""
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2023:07:2{seed} 10:30:00"
    picture = Image.open(BytesIO(random_png(seed, (1300, 975))))
    return encoded(picture, "JPEG", quality=93, exif=exif)


def index_folders(server):
    """Item number n shows `random_png(n)`, as the uploads do."""
    photos, card = (Library(server, HOME / name, "default") for name in ("photos", "card"))
    on_laptop = ["--machine", "laptop"]
    for path, content in {
        "cafe\u0301/cup.png": 4,
        "trips/edited.png": 5,
        "trips/deleted.png": 98,
        "trips/pruned.png": 97,
        "trips/reduced.jpg": camera_jpeg(6),
    }.items():
        items = photos.write({path: content}).index(*on_laptop)
    photos.edit(items["trips/edited.png"], label="holiday", metadata={"stars": 5})
    server.client.delete(f"/gallery/{items['trips/deleted.png']['id']}").raise_for_status()
    photos.edit(items["trips/pruned.png"], label="blurred")
    photos.remove("trips/pruned.png")
    photos.index("--prune", *on_laptop)
    card.write({"DCIM/original.jpg": camera_jpeg(7)}).index("--keep-originals", *on_laptop)


def fill_gallery(**storage):
    """Items with vectors from two models, a thumbnail, sketches, and gaps in their numbers."""
    shutil.rmtree(HOME, ignore_errors=True)
    with serve(model="trained", precision="fp32", **storage) as server:
        for item_id in ("replaced", "deleted"):
            add(server, 99, id=item_id, collection="catalogue")
        for seed, options in enumerate(UPLOADS):
            add(server, seed, **options)
        server.client.patch("/gallery/plain", json={"metadata": SCRIPTS}).raise_for_status()
        edit = {"label": "discontinued", "metadata": {"note": "서울에서"}}
        server.client.patch("/gallery/deleted", json=edit).raise_for_status()
        server.client.delete("/gallery/deleted", params={"trash": True}).raise_for_status()
        index_folders(server)
        for path in ("/gallery/plain/image", "/duplicates"):
            server.client.get(path).raise_for_status()
    with serve(model="tuned", precision="fp32", **storage) as server:
        wait_for(lambda: not server.client.get("/similar?text=red").json()["pending"])
        items, trash = listed(server)[::-1], listed(server, "/trash")
    for item in trash:
        del item["trashed_at"], item["expires_at"]
    for item in items + trash:
        del item["url"]
        if "root" in item["metadata"]:
            del item["id"]  # it is random, and so differs between the stores
    return {"items": items, "trash": trash}


if __name__ == "__main__":
    out, postgres = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    out.mkdir()
    os.environ["PYTHONPATH"] = f"{Path.cwd()}:{Path.cwd() / 'client'}"
    os.chdir(tempfile.mkdtemp())
    shutil.copytree(write_classes(Path("classes"), count=4), out / "classes")
    write_small_mnist(Path("data"))
    write_models()
    write_checkpoints("digits")
    write_checkpoints("digits-line", epochs=8, saves=8 + 7)
    write_checkpoints("tuning", "--data", "classes", "--from", "trained")
    with tiny("small"):
        write_checkpoints("own-data", "--data", "classes")
    fingerprints = write_answers(write_pictures())

    contents = fill_gallery(state_dir="state")
    shutil.copy("state/gallery.sqlite3", out)
    assert main(["export", str(out / "export"), "--state-dir", "state"]) == 0
    with Database(postgres) as database:
        url = database.create()
        assert fill_gallery(database_url=url) == contents
        dump = [postgres / "pg_dump", "--no-owner", "--file", out / "gallery.sql", url]
        subprocess.run(dump, check=True)
    shutil.make_archive(str(out / "folders"), "zip", HOME)
    facts = {"fingerprints": fingerprints, "texts": TEXTS, **contents}
    (out / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
