"""Trying a pipeline on a sample."""
