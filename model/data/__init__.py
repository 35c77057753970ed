"""Listing and reading input data (directories, tables, tar shards, MNIST) for every command."""
