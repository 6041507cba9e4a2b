"""Crop tables and manifests that users may have edited."""
