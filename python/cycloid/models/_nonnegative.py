"""Models over weights, intensities and states."""

__all__: list[str] = []
