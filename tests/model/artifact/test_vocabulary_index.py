import random

import pytest
import tokenizers
from tokenizers import normalizers, pre_tokenizers

from model.artifact import vocabulary_index
from model.artifact.loading import load_artifact
from tests.tiny import save_tiny_model

WORDS = ["Red", "red", "reddish", "square", "squares", "aaa", "<td>", "<eos>", "七只猫", "собака"]
UNSEEN_WORDS = ["🙂", "\0", "\n", "  ", "▁", "<0x41>", "dread", "猫"]


def train_gemma_like_tokenizer():
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>", byte_fallback=True))
    backend.normalizer = normalizers.Replace(" ", "▁")
    backend.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    fixed_tokens = ["<pad>", "<eos>", "<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = tokenizers.trainers.BpeTrainer(special_tokens=fixed_tokens, show_progress=False)
    backend.train_from_iterator(generate_texts(WORDS, seed=0), trainer)
    backend.add_tokens(["<td>"])
    return backend


def generate_texts(words, seed):
    rng = random.Random(seed)
    return [rng.choice(["", " "]).join(rng.choices(words, k=rng.randrange(30))) for _ in range(40)]


@pytest.fixture
def model_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("CLIPSERVE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("model.artifact.loading.MIN_DEFINITION_BYTES", 0)
    monkeypatch.setattr("model.artifact.config.ModelConfig.is_pretrained", True)
    directory = save_tiny_model(tmp_path / "model", lowercase=True)
    train_gemma_like_tokenizer().save(str(directory / "tokenizer.json"))
    return directory


def check_ids_and_get_index_usage(directory, texts):
    """Assert the ids of the complete tokenizer, and return whether they came from the index."""
    artifact, reference = load_artifact(directory), load_artifact(directory).tokenizer
    for text in texts:
        actual, expected = artifact.tokenize([text]), reference([text])
        assert actual.ids.tolist() == expected.ids.tolist(), ascii(text)
        assert actual.truncated == expected.truncated
    return "tokenizer" not in vars(artifact)


def test_pruned_tokenizer_gives_the_same_ids(model_directory):
    assert check_ids_and_get_index_usage(model_directory, generate_texts(WORDS + UNSEEN_WORDS, 1))


@pytest.mark.parametrize("texts", [["red " * 999], ["red"] * (vocabulary_index.MAX_LOOKUPS + 1)])
def test_long_or_many_texts_use_the_complete_tokenizer(model_directory, texts):
    assert not check_ids_and_get_index_usage(model_directory, texts)


def test_tokenizer_with_another_normalizer_is_not_pruned(model_directory):
    backend = train_gemma_like_tokenizer()
    backend.normalizer = normalizers.NFKC()
    backend.save(str(model_directory / "tokenizer.json"))
    assert not check_ids_and_get_index_usage(
        model_directory, ["\N{FULLWIDTH LATIN SMALL LETTER R}ed"]
    )


def test_corrupt_index_is_rebuilt(model_directory, tmp_path):
    assert check_ids_and_get_index_usage(model_directory, WORDS)
    (file,) = tmp_path.glob("cache/vocabularies/*")
    file.write_bytes(file.read_bytes()[:5000])
    assert not check_ids_and_get_index_usage(model_directory, WORDS)
    assert check_ids_and_get_index_usage(model_directory, WORDS)


def test_unwritable_cache_uses_the_complete_tokenizer(model_directory, tmp_path):
    (tmp_path / "cache").write_text("not a directory")
    assert not check_ids_and_get_index_usage(model_directory, WORDS)
