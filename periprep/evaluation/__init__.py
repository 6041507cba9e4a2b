"""Evaluation protocols and their results."""
