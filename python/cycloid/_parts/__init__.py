"""Geometries, schedules and methods as objects, among them your own."""
