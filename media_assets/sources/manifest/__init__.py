"""The parts of `manifest_source`: the CSV file, its columns and cells, and what becomes of each row."""
