import numpy as np
import pytest

from model.runtime import Model, load_model
from model.scoring import prompt_cache, vocabulary
from model.scoring.prompt_cache import PromptCache
from tests.model.pretrained.tiny import save_tiny_siglip

VECTOR = np.ones(4, np.float32)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("CLIPSERVE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_labels_and_the_vocabulary_are_embedded_once(cache_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("model.artifact.loading.LARGE_MODEL_BYTES", 0)
    embedded, encode = [], Model.encode_texts

    def record_and_encode(model, texts):
        embedded.extend(texts)
        return encode(model, texts)

    monkeypatch.setattr(Model, "encode_texts", record_and_encode)
    source = save_tiny_siglip(tmp_path / "siglip")
    first = load_model(source, "cpu", "torch").create_label_set(["red", "secret"])
    second = load_model(source, "cpu", "torch").create_label_set(["secret", "blue"], None)
    prompts = [f"a photo of a {label}." for label in ("red", "secret", "blue")]
    assert sorted(embedded) == sorted([*vocabulary.TEXTS, *prompts])
    np.testing.assert_array_equal(first.prompt_embeddings[1], second.prompt_embeddings[0])
    (file,) = cache_directory.glob("prompts/*.sqlite3")
    assert b"secret" not in file.read_bytes()


def test_oldest_prompts_are_evicted(cache_directory, monkeypatch):
    monkeypatch.setattr(prompt_cache, "MAX_PROMPTS", 2)
    for text in "abc":
        PromptCache("model").put({text: VECTOR})
    assert list(PromptCache("model").get(list("abc"))) == ["b", "c"]
    assert PromptCache("another").get(list("abc")) == {}


@pytest.mark.parametrize("corrupt_path", ["prompts", "prompts/model.sqlite3"])
def test_unusable_cache_acts_as_empty(cache_directory, corrupt_path):
    (cache_directory / corrupt_path).parent.mkdir(parents=True)
    (cache_directory / corrupt_path).write_text("neither a directory nor a database" * 10)
    cache = PromptCache("model")
    with cache.acquire_lock():
        cache.put({"a": VECTOR})
    assert cache.get(["a"]) == {}
