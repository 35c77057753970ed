"""The optional sample gallery of a model directory."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from model.artifact.loading import SAMPLES_FILE, make_corrupt_file_error


@dataclass(frozen=True)
class Sample:
    id: str
    label: str | None
    thumbnail: bytes  # in the format of the gallery's thumbnails
    vector: NDArray[np.float32]


def serialize_samples(samples: list[Sample]) -> bytes:
    index = [[sample.id, sample.label, len(sample.thumbnail)] for sample in samples]
    return save(
        {
            "index": np.frombuffer(json.dumps(index).encode(), np.uint8),
            "thumbnails": np.frombuffer(b"".join(sample.thumbnail for sample in samples), np.uint8),
            "vectors": np.array([sample.vector for sample in samples], np.float32),
        }
    )


def read_samples(directory: Path) -> list[Sample]:
    if not (directory / SAMPLES_FILE).exists():
        return []
    try:
        tensors = load_file(directory / SAMPLES_FILE)
        index = json.loads(tensors["index"].tobytes())
        samples, offset = [], 0
        for (sample_id, label, byte_count), vector in zip(index, tensors["vectors"], strict=True):
            thumbnail = tensors["thumbnails"][offset : offset + byte_count].tobytes()
            samples.append(Sample(sample_id, label, thumbnail, vector))
            offset += byte_count
    except (SafetensorError, KeyError, ValueError) as error:
        raise make_corrupt_file_error(directory / SAMPLES_FILE, error) from error
    return samples
