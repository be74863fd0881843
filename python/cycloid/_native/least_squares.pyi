from .._core.arrays import Array
from .._curves.residuals import Squares
from .._objective.function import Box, Function
from .._settings import Settings
from . import _Outcome

__all__ = ["fit", "inverse_hessian", "solve"]

def solve(squares: Squares, settings: Settings, bounds: Box | None) -> _Outcome: ...
def fit(squares: Squares, settings: Settings, bounds: Box | None, absolute_sigma: bool) -> _Outcome: ...
def inverse_hessian(function: Function, domain: str | None, bounds: Box | None) -> tuple[Array, list[int], bool]: ...
