"""Flows, geometries and schedules."""

from ._flow import Mechanics, Trajectory, flow
from ._geometry import Geometry, Mahalanobis, NamedGeometry, Product
from ._schedule import Schedule, Violation

__all__ = [
    "Geometry",
    "Mahalanobis",
    "Mechanics",
    "NamedGeometry",
    "Product",
    "Schedule",
    "Trajectory",
    "Violation",
    "flow",
]
