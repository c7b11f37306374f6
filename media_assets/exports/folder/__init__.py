"""Exports to plain files."""
