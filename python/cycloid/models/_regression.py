"""Regression models."""

__all__: list[str] = []
