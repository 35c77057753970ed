"""Every job that runs on a GPU, on the fake device. test_fake_cuda.py runs it in a subprocess."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from model.artifact.loading import CONFIG_FILE, WEIGHTS_FILE
from model.engines import parity
from model.engines.torch import TorchEngine
from model.network.clip import Clip
from model.ocr.page_recognition import PageRecognizer
from model.runtime import load_model
from model.training import loop, loss
from model.training.custom import dataset
from model.training.custom.loader import ImageLoader
from model.training.presets import PRESETS
from service.gallery.vector_index.torch_matrix import TorchMatrix
from tests.devices import fake_cuda
from tests.digits import load_sample_digits, shorten_digits_training, write_small_mnist
from tests.model.pretrained.tiny import save_tiny_clip, save_tiny_siglip
from tests.model.pretrained.tiny_open_clip import save_tiny_open_clip
from tests.model.training.custom.datasets import run_clipserve, write_captions, write_classes
from tests.tiny import make_tiny_config


@pytest.fixture(autouse=True)
def fake_device(monkeypatch):
    """Puts every job on the fake device, and fails a training step that waits for it."""
    for module_name in ("model.training.distributed", "model.runtime"):
        monkeypatch.setattr(f"{module_name}.choose_device", lambda _: str(fake_cuda.DEVICE))
    for name, fake in fake_cuda.CUDA.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    monkeypatch.setattr("model.engines.cuda_graphs.BATCH_SIZES", (1, 4))
    monkeypatch.setattr("model.training.report._plot_curves", lambda *_: b"")  # slow, and CPU-only
    tiny = PRESETS["small"].recipe.model_copy(update={"min_epoch": 0})
    small = PRESETS["small"].model_copy(update={"model": make_tiny_config(), "recipe": tiny})
    monkeypatch.setitem(PRESETS, "small", small)
    step = loop.TrainingLoop._step

    def step_without_waiting(trainer, *arguments):
        fake_cuda.host_syncs.clear()
        result = step(trainer, *arguments)
        assert result.device == fake_cuda.DEVICE
        assert not fake_cuda.host_syncs, "a training step waits for the device"
        return result

    monkeypatch.setattr(loop.TrainingLoop, "_step", step_without_waiting)
    with fake_cuda.FactoryMode(), fake_cuda.ConstructorMode():
        yield


@pytest.fixture
def train(tmp_path):
    def train(*options):
        assert run_clipserve("train", "--out", tmp_path / "out", "--epochs", 1, *options) == 0
        assert (tmp_path / "out" / CONFIG_FILE).exists()

    return train


@pytest.mark.parametrize("preset", ["digits", "digits-long"])
def test_digits_in_fp16(train, tmp_path, monkeypatch, preset):
    shorten_digits_training(monkeypatch)
    data = write_small_mnist(tmp_path / "data", 160)
    train("--preset", preset, "--data-root", data, "--precision", "fp16")


def test_streamed_custom_data_in_micro_batches_with_a_resume(train, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_CACHE_BYTES", 0)
    options = ("--data", write_classes(tmp_path / "set"), "--epochs", 2, "--micro-batch", 6)
    options += ("--batch-size", 12, "--samples", 2, "--precision", "fp16")
    save = loop.save_checkpoint

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop, "save_checkpoint", save_and_stop)
        assert run_clipserve("train", "--out", tmp_path / "out", *options) == 130
    train(*options, "--resume")


def test_a_streamed_set_is_decoded_ahead_and_trains_the_same_model(tmp_path, monkeypatch):
    def train_weights(out):
        options = ("--data", tmp_path / "set", "--epochs", 2, "--batch-size", 12)
        assert run_clipserve("train", "--out", tmp_path / out, *options) == 0
        return (tmp_path / out / WEIGHTS_FILE).read_bytes()

    def record_and_load(loader, references):
        if len(references) == 12:
            was_prefetched.append(all(reference in loader._pending for reference in references))
        return load(loader, references)

    write_classes(tmp_path / "set")
    in_memory, was_prefetched, load = train_weights("in-memory"), [], ImageLoader.load
    monkeypatch.setattr(dataset, "MAX_CACHE_BYTES", 0)
    monkeypatch.setattr(ImageLoader, "load", record_and_load)
    assert train_weights("streamed") == in_memory
    assert was_prefetched.count(True) >= 4  # every step


@pytest.mark.parametrize("full", [(), ("--full",)], ids=["heads", "full"])
@pytest.mark.parametrize("save", [save_tiny_clip, save_tiny_siglip])
def test_tuning(train, tmp_path, save, full):
    pytest.importorskip("transformers")
    data = write_captions(tmp_path / "set")
    train("--from", save(tmp_path / "start"), "--data", data, "--batch-size", 1024, *full)


def test_serving_and_search():
    model, (images, digits) = load_model(threads=1), load_sample_digits()
    vectors = model.encode_images(
        [model.preprocess_image(Image.fromarray(image)) for image in images[:50]]
    )
    labels = model.encode_texts(model.config.labels)[0]
    assert model.engine.device == str(fake_cuda.DEVICE)
    assert np.mean((vectors @ labels.T).argmax(1) == digits[:50]) > 0.9
    (word,) = PageRecognizer(model, threads=1).recognize_words(images[0])
    assert word.text == str(digits[0])

    matrix = TorchMatrix(model.config.dim, model.engine.device)
    matrix.write(0, vectors[:10])
    matrix.write(10, vectors[10:])
    matrix.move(49, 0)
    for candidate_rows in (None, np.array([0, 7, 20])):
        results = matrix.find_nearest(49, vectors[[49, 20]], [1, 1], candidate_rows)
        assert [list(rows) for rows, _ in results] == [[0], [20]]


def assert_matches_cpu_without_busy_waiting(model):
    cpu = TorchEngine(model.artifact, "cpu", 1, force_fp32=True)
    images = parity.load_parity_images(model.config)
    ids = model.artifact.tokenizer(parity.PARITY_TEXTS).ids
    fake_cuda.host_syncs.clear()
    for count in (1, 3, 9):  # one graph, a padded batch, and several replays
        batch = images.take(range(count), axis=0, mode="wrap")
        assert parity.is_within_tolerance(model.encode_images(batch), cpu.encode_images(batch))
    assert parity.is_within_tolerance(model.engine.encode_tokens(ids), cpu.encode_tokens(ids))
    assert not fake_cuda.host_syncs


MODELS = {
    "digits": lambda _: None,
    "CLIP": save_tiny_clip,
    "SigLIP": save_tiny_siglip,
    "open_clip": lambda path: save_tiny_open_clip(path, "ViT"),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_default_engine_replays_graphs_of_fp16_weights(tmp_path, name):
    model = load_model(MODELS[name](tmp_path / "model"), threads=1)
    assert (model.engine.name, model.engine.precision) == ("cuda-graphs", "fp16")
    network = model.engine._network
    weights = [*network.image_tower.parameters(), *network.text_tower.parameters()]
    assert {weight.dtype for weight in weights} == {torch.float16}
    assert_matches_cpu_without_busy_waiting(model)


def test_a_tower_that_cannot_be_captured_runs_eagerly(tiny_model, monkeypatch, caplog):
    encode = Clip.encode_image
    monkeypatch.setattr(Clip, "encode_image", lambda *arguments: read_back(encode(*arguments)))
    model = load_model(tiny_model, threads=1)
    assert model.engine.name == "torch"
    assert "not permitted when stream is capturing" in caplog.text
    monkeypatch.setattr(Clip, "encode_image", encode)
    assert_matches_cpu_without_busy_waiting(model)


def read_back(vectors):
    vectors.sum().item()
    return vectors


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda logits: logits + torch.zeros(logits.shape), "mixes tensors"),
        (lambda logits: logits - logits.max().item(), "waits for the device"),
    ],
    ids=["a tensor left on the CPU", "a value read back"],
)
def test_injected_fault_is_detected(train, tmp_path, monkeypatch, fault, error):
    monkeypatch.setattr(
        loss, "compute_contrastive_loss", lambda logits, _: F.softplus(fault(logits)).sum()
    )
    with pytest.raises((RuntimeError, AssertionError), match=error):
        train("--data", write_classes(tmp_path / "set"))
