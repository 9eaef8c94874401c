"""From features to curves and sections, and the model file."""
