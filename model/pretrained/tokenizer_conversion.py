"""Converts upstream tokenizers to a tokenizer.json, which needs only the tokenizers library."""

import json
import string
from typing import Any

import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers
from tokenizers.processors import TemplateProcessing

from model.errors import ClipserveError

PARITY_TEXTS = [
    "",
    "A Photo of 2 dogs.",
    "it's <b>café</b>,  naïve\n七 🙂",
    "a very long text " * 200,
]
CLIP_WORD = r"(?i:'(?:s|t|re|ve|m|ll|d))|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


def get_backend(reference: Any) -> tokenizers.Tokenizer:
    """Return the backend of `reference`, a tokenizer of transformers."""
    if len(reference) <= len(reference.all_special_ids) + 1:
        raise ClipserveError("its tokenizer files are missing")  # transformers built an empty one
    return getattr(reference, "backend_tokenizer", None) or _convert_sentencepiece(reference)


def convert_clip_tokenizer(reference: Any) -> tokenizers.Tokenizer:
    """Convert open_clip's SimpleTokenizer, which is OpenAI's byte-level BPE in Python."""
    merges = list(reference.bpe_ranks)
    backend = tokenizers.Tokenizer(
        tokenizers.models.BPE(reference.encoder, merges, end_of_word_suffix="</w>")
    )
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(CLIP_WORD), "removed", invert=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    special_tokens = [("start", reference.sot_token_id), ("end", reference.eot_token_id)]
    backend.post_processor = TemplateProcessing("start $A end", special_tokens=special_tokens)
    return backend


def serialize_with_byte_fallback(backend: tokenizers.Tokenizer) -> str:
    """Serialize `backend`, enabling byte fallback if it has a token for every byte.

    timm's SigLIP tokenizer lost that setting, and so encodes Russian or Chinese as <unk>.
    """
    definition = json.loads(backend.to_str())
    if all(backend.token_to_id(f"<0x{byte:02X}>") is not None for byte in range(256)):
        definition["model"]["byte_fallback"] = True
    return json.dumps(definition, ensure_ascii=False)


def _convert_sentencepiece(reference: Any) -> tokenizers.Tokenizer:
    """Convert SigLIP's tokenizer, which wraps SentencePiece in Python.

    The tokenizer.json published beside it differs: it keeps `/`, `<` and `>`.
    """
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    proto = ModelProto.FromString(reference.sp_model.serialized_model_proto())
    backend = tokenizers.Tokenizer(
        tokenizers.models.Unigram(
            [(piece.piece, piece.score) for piece in proto.pieces],
            proto.trainer_spec.unk_id,
            proto.trainer_spec.byte_fallback,
        )
    )
    # str.lower applies this rule, and normalizers.Lowercase does not.
    final_sigma = normalizers.Replace(Regex(r"(?<=\p{Cased})Σ(?!\p{CI}*\p{Cased})"), "ς")
    punctuation = "".join(f"\\{character}" for character in string.punctuation)
    backend.normalizer = normalizers.Sequence(
        [
            *([final_sigma, normalizers.Lowercase()] if reference.do_lower_case else []),
            normalizers.Replace(Regex(f"[{punctuation}]"), ""),
            normalizers.Replace(Regex(r"[\s▁\x1c-\x1f]+"), " "),
            normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap),
            normalizers.NFC(),  # Precompiled leaves some combining marks uncomposed
            normalizers.Replace(Regex(" +"), " "),
            normalizers.Strip(),
        ]
    )
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.post_processor = TemplateProcessing(
        single="$A </s>", special_tokens=[("</s>", reference.eos_token_id)]
    )
    return backend
