"""Named objects in a folder or a bucket, and the log that commits them."""
