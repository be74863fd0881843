"""The names of the package: each module offers what its `__all__` lists."""

from ._curves.curve_fit import *
from ._curves.least_squares import *
from ._fitting.path import *
from ._fitting.solve import *
from ._optimize.minimize import *
from ._parts.geometry import Geometry as Geometry
from ._parts.geometry import Mahalanobis as Mahalanobis
from ._parts.geometry import NamedGeometry as NamedGeometry
from ._parts.geometry import Product as Product
from ._parts.method import Method as Method
from ._parts.method import Problem as Problem
from ._parts.schedule import Schedule as Schedule
from ._parts.schedule import Violation as Violation
from ._result import *
from ._sampling.fokker_planck import FokkerPlanck as FokkerPlanck
from ._sampling.fokker_planck import Law as Law
from ._sampling.sample import Samples as Samples
from ._sampling.sample import sample as sample
from ._theory.compare import Comparison as Comparison
from ._theory.compare import compare as compare
from ._theory.flow import Mechanics as Mechanics
from ._theory.flow import Trajectory as Trajectory
from ._theory.flow import flow as flow
from .models._saved import *
