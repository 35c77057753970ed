"""Writes tests/compatibility/format_1, in a checkout of commit 1609149:

PYTHONPATH=. python write_format_1.py OUT POSTGRES_BIN
"""

import json
import lzma
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from model.config import InkPreprocessing
from PIL import Image
from torch.utils._pytree import tree_map_only

from model.images import open_image
from model.loaded import load_model
from model.training import loop
from model.training.digits.scenes import Scenes
from model.training.presets import PRESETS
from tests.digits import sample_digits, write_small_mnist
from tests.model.training.own.sets import clipserve, write_classes
from tests.service.gallery.database import Database
from tests.service.server import serve, wait_for
from tests.tiny import encoded, random_png, tiny_config

TEXTS = ["red", "A Blue square", "7", "数字七"]
ITEMS = [
    {"id": "plain", "label": None, "collection": "default"},
    {"id": "sku 1?é", "label": "七 'seven'", "collection": "catalogue"},
    {"id": "replaced", "label": "red", "collection": "catalogue"},
]


def tiny(preset, **changes):
    small = PRESETS[preset].model_copy(update={"model": tiny_config(**changes)})
    return patch.dict(PRESETS, {preset: small})


def write_models():
    with tiny("small"):
        clipserve("train", "--data", "classes", "--out", "trained", "--epochs", 2, "--samples", 3)
    clipserve("train", "--data", "classes", "--out", "tuned", "--epochs", 2, "--from", "trained")
    few_samples = patch("model.training.digits.source.SAMPLES_A_DIGIT", 1)
    with tiny("digits", preprocessing=InkPreprocessing()), few_samples:
        clipserve("train", "--out", "ink", "--epochs", 8)


def write_checkpoint(name, *options):
    """Stops after the first epoch. The numbers are coarsened so that the file compresses."""
    save = loop.save_checkpoint

    def coarse(tensor):
        return tensor.to(torch.float8_e5m2).float() if tensor.ndim > 1 else tensor

    def save_and_stop(file, state):
        save(file, tree_map_only(torch.Tensor, coarse, state))
        raise KeyboardInterrupt

    with patch.object(loop, "save_checkpoint", save_and_stop):
        clipserve("train", "--out", name, "--epochs", 2, "--precision", "fp32", *options)
    (out / f"{name}.pt.xz").write_bytes(lzma.compress(Path(name, "checkpoint.pt").read_bytes()))


def write_pictures():
    """Enough kinds of picture to reach every branch of the preprocessing."""
    scenes, rng = Scenes(*sample_digits(), "format 1"), np.random.default_rng(0)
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
        fingerprints[name] = model.fingerprint
        for for_people in ("README.md", "metrics.jsonl", "loss.png"):
            Path(name, for_people).unlink()
        shutil.copytree(name, out / name)
    np.savez_compressed(out / "answers.npz", **answers)
    return fingerprints


def fill_gallery(**storage):
    """Items with vectors from two models, one thumbnail, and gaps in their numbers."""
    with serve(model="trained", precision="fp32", **storage) as server:
        for item_id in ("replaced", "deleted"):
            server.client.post("/gallery", params={"id": item_id}, content=random_png(99))
        for seed, item in enumerate(ITEMS):
            options = {name: value for name, value in item.items() if value}
            server.client.post("/gallery", params=options, content=random_png(seed))
        server.client.delete("/gallery/deleted").raise_for_status()
        server.client.get("/gallery/plain/image").raise_for_status()
    with serve(model="tuned", precision="fp32", **storage) as server:
        wait_for(lambda: not server.client.get("/similar?text=red").json()["pending"])


if __name__ == "__main__":
    out, postgres = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    out.mkdir()
    os.environ["PYTHONPATH"] = str(Path.cwd())
    os.chdir(tempfile.mkdtemp())
    shutil.copytree(write_classes(Path("classes"), count=4), out / "classes")
    write_small_mnist(Path("data"))
    write_models()
    write_checkpoint("digits")
    write_checkpoint("tuning", "--data", "classes", "--from", "trained")
    with tiny("small"):
        write_checkpoint("own-data", "--data", "classes")
    fingerprints = write_answers(write_pictures())

    fill_gallery(state_dir="state")
    shutil.copy("state/gallery.sqlite3", out)
    with Database(postgres) as database:
        fill_gallery(database_url=(url := database.create()))
        dump = [postgres / "pg_dump", "--no-owner", "--file", out / "gallery.sql", url]
        subprocess.run(dump, check=True)
    facts = {"fingerprints": fingerprints, "texts": TEXTS, "items": ITEMS}
    (out / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
