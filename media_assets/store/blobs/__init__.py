"""The bytes of items, by their hash."""
