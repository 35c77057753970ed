"""Scores embeddings against labels, and decides whether any label applies (open-set scoring)."""
