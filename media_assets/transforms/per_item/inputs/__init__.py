"""What a per-item function is called on, and what it looks up."""
