"""Tiny, randomly initialised open_clip models, in the layout of upstream checkpoints."""

import json

import torch
from safetensors.torch import save_file

from tests.model.pretrained.tiny import SENTENCES

TEXT = {"context_length": 16, "width": 64, "heads": 2, "layers": 2}
VIT = {"image_size": 32, "patch_size": 8, "width": 64, "head_width": 32, "layers": 2}
TIMM_VIT = {"img_size": 32, "embed_dim": 64, "depth": 2, "num_heads": 2}
BIDIRECTIONAL = {"no_causal_mask": True, "pool_type": "last"}
HF_TOKENIZER = {"hf_tokenizer_name": "someone/tokenizer", "vocab_size": 100}
HALF_NORMALIZATION = {"mean": [0.5] * 3, "std": [0.5] * 3}


def make_timm_config(name, pool, projection, size=32, **options):
    tower = {"timm_model_name": name, "timm_pool": pool, "timm_proj": projection}
    return tower | {"image_size": size, "timm_model_kwargs": options}


def make_config(vision=VIT, text=(), preprocessing=(), **model):
    towers = {"embed_dim": 64, "vision_cfg": vision, "text_cfg": TEXT | dict(text)}
    return {"model_cfg": towers | model, "preprocess_cfg": dict(preprocessing)}


CONFIGS = {
    "ViT": make_config(VIT | {"patch_dropout": 0.5}, quick_gelu=True),
    "ResNet": make_config({"image_size": 64, "layers": [1, 1, 1, 1], "width": 16}),
    "ConvNeXt": make_config(
        make_timm_config(
            "convnext_tiny", "", "linear", 64, depths=[1, 1, 1, 1], dims=[8, 16, 32, 64]
        )
    ),
    "EVA02": make_config(
        make_timm_config("eva02_base_patch16_clip_224", "token", None, **TIMM_VIT), custom_text=True
    ),
    "MobileCLIP": make_config(
        make_timm_config(
            "fastvit_mci0", "avg", None, 64, layers=[1, 1, 1, 1], embed_dims=[16, 32, 64, 64]
        ),
        {"no_causal_mask": True},
        {"mean": [0, 0, 0], "std": [1, 1, 1], "interpolation": "bilinear"},
        custom_text=True,
    ),
    "SigLIP": make_config(
        make_timm_config("vit_base_patch16_siglip_224", "map", "none", **TIMM_VIT),
        HF_TOKENIZER | BIDIRECTIONAL | {"tokenizer_kwargs": {"clean": "canonicalize"}},
        HALF_NORMALIZATION | {"resize_mode": "squash"},
        custom_text=True,
        init_logit_bias=-10,
    ),
    "CLIPA": make_config(
        VIT | {"no_ln_pre": True, "pool_type": "avg", "final_ln_after_pool": True},
        HF_TOKENIZER | BIDIRECTIONAL | {"tokenizer_kwargs": {"strip_sep_token": True}},
    ),
    "XLM-R": make_config(text=HF_TOKENIZER | {"hf_model_name": "encoder"}),
}


def save_tiny_open_clip(path, architecture="ViT", seed=0):
    import open_clip

    path.mkdir(parents=True, exist_ok=True)
    config = json.loads(json.dumps(CONFIGS[architecture]))
    text = config["model_cfg"]["text_cfg"]
    if "hf_tokenizer_name" in text:
        _save_tokenizer(path)
    if "hf_model_name" in text:
        text["hf_model_name"] = _save_encoder_config(path / "encoder")
    (path / "open_clip_config.json").write_text(json.dumps(config))
    torch.manual_seed(seed)
    model = open_clip.create_model(f"local-dir:{path}", load_weights=False, pretrained_text=False)
    weights = model.state_dict()
    for name, values in weights.items():  # initially zero, which disables a branch
        if name.endswith(("gamma", "bn3.weight")):
            values.uniform_(0.5, 1.5)
    size = config["model_cfg"]["vision_cfg"]["image_size"]
    blobs = torch.nn.functional.interpolate(torch.rand(16, 3, 4, 4), size)
    torch.optim.swa_utils.update_bn([blobs], model.visual)
    save_file(weights, path / "open_clip_model.safetensors")
    return path


def _save_tokenizer(path):
    import transformers

    words = sorted({word for sentence in SENTENCES for word in sentence.split()})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words, "Red", "'", "&", "!"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(path)


def _save_encoder_config(path):
    import transformers

    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2}
    transformers.XLMRobertaConfig(
        vocab_size=100, num_attention_heads=2, pad_token_id=0, **sizes
    ).save_pretrained(path)
    return str(path)
