"""Objectives built from data, for `cycloid.solve`."""

from ._model import *
from ._nonnegative import *
from ._regression import *
