"""A media set and its labels as samples for training."""
