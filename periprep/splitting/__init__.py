"""Train/test protocols and hold-out sets."""
