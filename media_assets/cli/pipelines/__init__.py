"""Commands that take a pipeline."""
