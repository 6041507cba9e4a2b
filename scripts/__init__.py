"""Scripts that fit the constants in the source."""
