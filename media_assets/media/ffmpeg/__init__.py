"""Audio and video through FFmpeg, from the `av` extra."""
