"""Transforms that call a function on each item or row."""
