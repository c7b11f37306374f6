"""Media out."""
