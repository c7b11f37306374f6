"""Tables that are read in place."""
