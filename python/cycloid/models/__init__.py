"""Objectives built from data, for `cycloid.solve`."""

from ._inverse import *
from ._model import *
from ._nonnegative import *
from ._regression import *
