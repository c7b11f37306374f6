"""What a node is, and the one runner of increments."""
