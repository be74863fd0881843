"""Flows, geometries and schedules."""

__all__: list[str] = []
