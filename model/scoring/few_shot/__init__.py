"""Few-shot learning from embeddings in closed form, with no training job and no torch."""
