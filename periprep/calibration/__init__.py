"""Estimation and selection of decision thresholds."""
