"""Reading files from disks, buckets and web servers."""
