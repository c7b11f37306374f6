"""Ready-made operations, on the public API only."""
