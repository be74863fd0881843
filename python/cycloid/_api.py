"""The names of the package: each module offers what its `__all__` lists."""

from ._curve_fit import *
from ._least_squares import *
from ._minimize import *
from ._path import *
from ._reports import *
from ._result import *
from ._solve import *
from ._theory import *
from .models._saved import *
