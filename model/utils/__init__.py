"""General utilities, independent of CLIP."""
