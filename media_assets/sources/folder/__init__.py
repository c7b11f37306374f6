"""Folders and buckets as sources."""
