"""Training on a user's images: class directories, caption tables, sidecars or shards."""
