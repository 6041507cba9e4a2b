"""Extraction of periocular crops from images."""
