"""Optimisation without tuning, in the problem's own geometry, with certified answers.

`minimize` takes your own function, as SciPy's does. `solve` takes one of the `models`, which are built from data.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from ._native import __version__ as __version__

if _TYPE_CHECKING:
    from . import models as models
    from . import sklearn as sklearn
    from . import torch as torch
    from ._api import *
else:
    # The names load on first use, so that the command starts without waiting for SciPy.
    def __getattr__(name: str) -> _Any:
        if name in ("models", "sklearn", "torch"):
            return _import_module(f".{name}", __name__)
        if name == "__all__" or not name.startswith("_"):
            api = vars(_import_module("._api", __name__))
            public = {key: value for key, value in api.items() if not key.startswith("_")}
            globals().update(public, __all__=sorted([*public, "models"]))
        if name not in globals():
            raise AttributeError(f"module 'cycloid' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
