"""Tiny, randomly initialised transformers models, in the layout of upstream checkpoints."""

import io

import torch

TOWER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
TOWER |= {"num_attention_heads": 2}
VISION = TOWER | {"image_size": 32, "patch_size": 8}
TEXT = TOWER | {"max_position_embeddings": 16}
SENTENCES = ["a photo of a red square", "two dogs run on the green grass", "a very long blue text"]


def save_tiny_clip(path, seed=0):
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    characters = sorted(ByteLevel.alphabet())
    tokens = [
        *characters,
        *(f"{character}</w>" for character in characters),
        "of</w>",
        "re",
        "red</w>",
    ]
    tokens += ["<|startoftext|>", "<|endoftext|>"]
    tokenizer = transformers.CLIPTokenizer(
        vocab={token: index for index, token in enumerate(tokens)},
        merges=[("o", "f</w>"), ("r", "e"), ("re", "d</w>")],
    )
    special_ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = transformers.CLIPConfig(
        text_config=TEXT | special_ids | {"vocab_size": len(tokens)},
        vision_config=VISION,
        projection_dim=24,
    )
    processor = transformers.CLIPImageProcessorPil(size={"shortest_edge": 36}, crop_size=32)
    return _save(path, transformers.CLIPModel, config, tokenizer, processor, seed)


def save_tiny_siglip(path, seed=0, lower_case=True):
    """Without `lower_case` it is like SigLIP 2, whose tokenizer is case-sensitive."""
    import sentencepiece
    import transformers

    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES),
        model_writer=pieces,
        **{"vocab_size": 300, "hard_vocab_limit": False, "byte_fallback": True, "minloglevel": 2},
        **{"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1},
    )
    path.mkdir(parents=True, exist_ok=True)
    (path / "spiece.model").write_bytes(pieces.getvalue())
    tokenizer = transformers.SiglipTokenizer(str(path / "spiece.model"), do_lower_case=lower_case)
    special_ids = {"bos_token_id": None, "eos_token_id": 1}
    config = transformers.SiglipConfig(
        text_config=TEXT | special_ids | {"vocab_size": 300}, vision_config=VISION
    )
    processor = transformers.SiglipImageProcessorPil(size={"height": 32, "width": 32})
    return _save(path, transformers.SiglipModel, config, tokenizer, processor, seed)


def _save(path, model_class, config, tokenizer, processor, seed):
    torch.manual_seed(seed)
    model = model_class(config)
    model.logit_scale.data.fill_(3.0)
    for part in (model, tokenizer, processor):
        part.save_pretrained(path)
    return path
