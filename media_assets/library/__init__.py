"""Searching the ready-made library, on the public API only."""
