"""Draws from a density, and the exact laws of the diffusions."""
