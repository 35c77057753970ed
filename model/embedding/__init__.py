"""Embed a data set into Parquet files, on one machine or on a Ray cluster."""
