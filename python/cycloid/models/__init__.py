"""Objectives built from data, for `cycloid.solve`."""

from ._design import *
from ._families import *
from ._inference import *
from ._inverse import *
from ._model import *
from ._nonnegative import *
from ._portfolio import *
from ._regression import *
