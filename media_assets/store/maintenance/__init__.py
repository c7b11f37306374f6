"""Looking after a store: garbage collection, verification and purging."""
