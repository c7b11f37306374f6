"""Samples packed into shards, for loaders that read those."""
