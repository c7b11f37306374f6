"""What a media item is."""
