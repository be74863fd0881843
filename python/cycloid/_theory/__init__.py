"""Flows, their explorer, and comparisons of methods."""
