"""Everything that shows media to a person."""
