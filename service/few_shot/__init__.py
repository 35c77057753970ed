"""Few-shot classifiers and taggers, fitted on the items of a collection and kept current."""
