"""Three-stage processing of a frame, outside any pipeline."""
