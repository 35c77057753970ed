import numpy as np

from model.scoring.few_shot import gram
from model.scoring.few_shot.gram import IncrementalGram
from tests.model.scoring.few_shot.clusters import sample_clusters


def test_matrix_tracks_insertions_replacements_and_deletions(monkeypatch):
    monkeypatch.setattr(gram, "ROW_BATCH_SIZE", 7)
    rng, (pool, _) = np.random.default_rng(0), sample_clusters([25], seed=0)
    examples, latest = {"permanent": pool[0]}, None
    for _ in range(100):
        for item_id in map(str, rng.integers(30, size=rng.choice([1, 1, 40]))):
            examples.pop(item_id, None)
            if rng.random() < 0.7:
                examples[item_id] = rng.choice(pool)
        vectors = np.array(list(examples.values()))
        latest = IncrementalGram(list(examples), vectors, latest)
        np.testing.assert_allclose(latest.matrix, vectors.T @ vectors.astype(float), atol=1e-12)
