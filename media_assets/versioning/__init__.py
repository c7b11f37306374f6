"""What a transform's results depend on: its code, what that reads, and what runs it."""
