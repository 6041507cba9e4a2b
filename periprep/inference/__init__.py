"""Feature extraction and galleries for a trained run."""
