"""Asking a store about all its sets at once."""
