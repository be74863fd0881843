"""Sampling, and comparisons of methods."""

__all__: list[str] = []
