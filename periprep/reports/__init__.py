"""Rendering of HTML pages, plots and tables."""
