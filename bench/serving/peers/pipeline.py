"""The peers' inference pipeline, with clipserve's weights, tokenizer and preprocessing."""

import gc
import os
from io import BytesIO

import numpy as np
from PIL import Image

from bench.serving.peers import MODEL, TASK, THREADS, engines
from model.images.ink import WORKING_SIDE
from model.images.preprocessing import preprocess_glyph, preprocess_photo
from model.runtime import find_model


class Pipeline:
    """`preprocess` takes one request's input, and `infer` a batch of preprocessed ones."""

    def __init__(self):
        artifact = find_model(MODEL)
        self.config, self.tokenizer = artifact.config, artifact.tokenizer
        self.encode = engines.load_engine("text" if TASK == "texts" else "image")
        if TASK == "classify":
            self.prompts = np.load(os.environ["PEER_VECTORS"])
        if TASK == "similar":
            import faiss

            faiss.omp_set_num_threads(THREADS)
            faiss.cvar.distance_compute_blas_threshold = 2  # its default leaves BLAS unused here
            self.gallery = faiss.IndexFlatIP(self.config.dim)
            self.gallery.add(np.load(os.environ["PEER_VECTORS"]))
        gc.freeze()
        gc.set_threshold(50_000)

    def preprocess(self, payload):
        if TASK == "texts":
            return payload
        settings, image = self.config.preprocessing, Image.open(BytesIO(payload))
        side = WORKING_SIDE if settings.kind == "ink" else 2 * settings.size
        image.draft(None, (side, side))
        image = image if image.mode in ("L", "RGB") else image.convert("RGB")
        if settings.kind == "ink":
            return preprocess_glyph(np.asarray(image), settings)
        return preprocess_photo(image, settings)

    def infer(self, batch):
        vectors = self.encode(self.tokenizer(batch).ids if TASK == "texts" else np.stack(batch))
        if TASK == "classify":
            return self._classify(vectors)
        if TASK == "similar":
            return self._search(vectors)
        return [{"embeddings": [vector]} for vector in vectors]

    def _search(self, images):
        scores, rows = self.gallery.search(images, 5)
        return [
            {"results": [{"id": row, "similarity": score} for row, score in zip(*top, strict=True)]}
            for top in zip(rows.tolist(), scores.tolist(), strict=True)
        ]

    def _classify(self, images):
        similarity = images @ self.prompts.T
        order, similarity = np.argsort(-similarity), -np.sort(-similarity)
        exp_logits = np.exp(self.config.calibration.scale * similarity)
        probability = exp_logits / exp_logits.sum(1, keepdims=True)
        responses, labels = [], self.config.labels
        for row in zip(order.tolist(), probability.tolist(), similarity.tolist(), strict=True):
            scores = [
                {"label": labels[index], "probability": label_probability, "similarity": cosine}
                for index, label_probability, cosine in zip(*row, strict=True)
            ]
            responses.append({"label": scores[0]["label"], "scores": scores})
        return responses
