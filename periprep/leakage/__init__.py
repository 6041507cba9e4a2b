"""Duplicate detection, row grouping, and checks for train/test leakage."""
