"""Running work on a Ray cluster. Each actor supervises a local pool of its own, and the step supervises the actors."""
