"""The only code that touches the store: log, listings, blobs and branches."""
