"""Discovery and labeling of the user's image files."""
