"""Product quantization with faiss: two bits a dimension, a sixteenth of a float32 vector."""

from io import BytesIO
from typing import Any, Self

import faiss
import numpy as np
from numpy.typing import NDArray

from model.utils.numerics import Vectors

Codes = NDArray[np.uint8]

BITS = 4  # for each pair of dimensions; faiss scans codes of this size inside SIMD registers
WHITENING_EXPONENT = (
    1 / 8
)  # reduces the score error by a fifth for texts, with no effect for photos


class Quantizer:
    """Centres, partly whitens and rotates vectors, so that all dimensions have equal variance.

    `query_transform` inverts the whitening, which preserves dot products.
    """

    def __init__(
        self,
        mean: Vectors,
        transform: Vectors,
        query_transform: Vectors,
        centroids: Vectors | None = None,
    ) -> None:
        self.mean, self._transform, self.query_transform = mean, transform, query_transform
        width = transform.shape[1]
        self._index: Any = faiss.IndexPQ(width, width // 2, BITS, faiss.METRIC_INNER_PRODUCT)
        if centroids is not None:
            faiss.copy_array_to_vector(centroids, self._index.pq.centroids)
            self._index.is_trained = True

    @classmethod
    def train(cls, sample: Vectors) -> Self:
        dim = sample.shape[1]
        width = dim + -dim % 4  # so that a code fills its last byte
        rotation, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((width, width)))
        variances, axes = np.linalg.eigh(np.cov(sample.T))
        scales = (variances + 0.1 * variances.mean() + 1e-9) ** WHITENING_EXPONENT
        transforms = (axes * scales**sign @ rotation[:dim] for sign in (-1, 1))
        quantizer = cls(sample.mean(0), *(transform.astype(np.float32) for transform in transforms))
        faiss.omp_set_num_threads(1)  # per thread; leaves the other cores to requests
        quantizer._index.train((sample - quantizer.mean) @ quantizer._transform)
        return quantizer

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(*np.load(BytesIO(data)).values())

    def to_bytes(self) -> bytes:
        centroids = faiss.vector_to_array(self._index.pq.centroids)
        np.savez(file := BytesIO(), self.mean, self._transform, self.query_transform, centroids)
        return file.getvalue()

    def encode(self, vectors: Vectors) -> Codes:
        faiss.omp_set_num_threads(1)
        codes: Codes = self._index.sa_encode((vectors - self.mean) @ self._transform)
        return codes

    def pack(self, codes: Codes) -> Any:
        """Return a faiss index that scans `codes`. Apply `query_transform` to its queries."""
        pq_index: Any = faiss.clone_index(self._index)
        pq_index.add_sa_codes(codes)
        return faiss.IndexPQFastScan(pq_index)

    def append(self, packed: Any, codes: Codes) -> None:
        packed.add(self._index.sa_decode(codes))
