"""Flows, geometries, schedules, your own methods and their comparison."""
