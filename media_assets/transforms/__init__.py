"""Snapshot or incremental, read views, write modes and batches; per-item transforms on the same engine."""
