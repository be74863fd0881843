"""Solves and paths of the models that are built from data."""
