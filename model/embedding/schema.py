"""The columns and the metadata of the Parquet files."""

import pyarrow as pa

from model.artifact.loading import ModelArtifact

MODEL_NAME_KEY, FINGERPRINT_KEY = b"model_name", b"model_fingerprint"


def build_schema(artifact: ModelArtifact, *, has_captions: bool) -> pa.Schema:
    vector = pa.list_(pa.float32(), artifact.config.dim)
    columns = {
        "path": pa.string(),
        "sha256": pa.string(),
        "embedding": vector,
        "error": pa.string(),
    }
    if has_captions:
        columns |= {
            "text": pa.string(),
            "text_embedding": vector,
            "additional_texts": pa.list_(pa.string()),
            "additional_text_embeddings": pa.list_(vector),
        }
    # For the next run: the input that listed the image, and the state of its file. The signature
    # is null after an error that may be transient.
    columns |= {"source": pa.string(), "stat_signature": pa.string()}
    metadata = {MODEL_NAME_KEY: artifact.config.name, FINGERPRINT_KEY: artifact.fingerprint}
    return pa.schema(columns, metadata)
