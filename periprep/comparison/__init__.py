"""Similarity scores, two-eye fusion and pair enumeration."""
