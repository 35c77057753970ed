"""A baseline server built on the mosec framework, with decoding workers and batched inference.

python -m bench.gpu_check.peer MODEL DEVICE PORT DECODERS LABEL...

It uses clipserve's decoder and engine (fp16 weights, CUDA graphs), and encodes its labels once.
"""

import gc
import os
import sys

import mosec
import numpy as np
import orjson

from model.images.decode import open_image
from model.images.preprocessing import preprocess_image
from model.runtime import find_model, load_model

MODEL, DEVICE, PORT, DECODERS, *LABELS = sys.argv[1:]
BATCH, WAIT_MS = 64, 2
DECODERS_PER_ENCODER = 7  # with 14 decoders, a single encoder process was the bottleneck


class Decoder(mosec.Worker):
    def __init__(self):
        super().__init__()
        self.preprocessing = find_model(MODEL).config.preprocessing
        gc.freeze()

    def deserialize(self, data):
        return data

    def forward(self, file):
        return preprocess_image(open_image(file), self.preprocessing)


class Encoder(mosec.Worker):
    def __init__(self):
        super().__init__()
        self.model = load_model(MODEL, DEVICE, threads=1)
        self.labels = LABELS or self.model.config.labels
        self.prompts = self.model.create_label_set(self.labels).prompt_embeddings
        gc.freeze()
        print("The encoder is ready", flush=True)

    def forward(self, batch):
        similarities = self.model.encode_images(batch) @ self.prompts.T
        exp_logits = np.exp(self.model.config.calibration.scale * similarities)
        probabilities = exp_logits / exp_logits.sum(1, keepdims=True)
        return list(map(self.build_response, similarities.tolist(), probabilities.tolist()))

    def build_response(self, similarities, probabilities):
        rows = sorted(zip(similarities, probabilities, self.labels, strict=True), reverse=True)
        scores = [
            {"label": label, "probability": probability, "similarity": similarity}
            for similarity, probability, label in rows
        ]
        return {"label": scores[0]["label"], "scores": scores}

    def serialize(self, data):
        return orjson.dumps(data)


if __name__ == "__main__":
    os.environ.update(
        MOSEC_ADDRESS="127.0.0.1",
        MOSEC_PORT=PORT,
        MOSEC_TIMEOUT="120000",
        MOSEC_LOG_LEVEL="error",
        OPENBLAS_NUM_THREADS="1",
    )
    encoders = max(1, int(DECODERS) // DECODERS_PER_ENCODER)
    server = mosec.Server()
    server.append_worker(Decoder, num=int(DECODERS), route="/classify")
    server.append_worker(
        Encoder, num=encoders, max_batch_size=BATCH, max_wait_time=WAIT_MS, route="/classify"
    )
    print(f"Starting {encoders} encoders", flush=True)
    server.run()
