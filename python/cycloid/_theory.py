"""Flows, geometries, schedules and methods of your own."""

from ._flow import Mechanics, Trajectory, flow
from ._geometry import Geometry, Mahalanobis, NamedGeometry, Product
from ._method import Method, Problem
from ._schedule import Schedule, Violation

__all__ = [
    "Geometry",
    "Mahalanobis",
    "Mechanics",
    "Method",
    "NamedGeometry",
    "Problem",
    "Product",
    "Schedule",
    "Trajectory",
    "Violation",
    "flow",
]
