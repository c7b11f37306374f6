"""What Dagster's UI is told."""
