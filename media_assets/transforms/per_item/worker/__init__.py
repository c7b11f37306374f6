"""What runs in the workers of a per-item transform."""
