"""What code reaches, worked out from its source and from the values that are loaded."""
