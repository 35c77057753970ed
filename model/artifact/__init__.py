"""The model artifact: a directory with a config, weights, a tokenizer and optional samples."""
