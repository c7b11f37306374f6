"""The ready-made jobs, and the run that `build` makes."""
