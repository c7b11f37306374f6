"""The media-assets command."""
