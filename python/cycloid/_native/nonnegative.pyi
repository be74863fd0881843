from .._core.arrays import Array, Matrix
from ..models._table import Table
from . import Model

__all__ = [
    "deconvolution",
    "design",
    "mixture",
    "normal_means",
    "poisson_inverse",
    "portfolio",
    "price_history",
    "regressors",
    "round_design",
    "run_order",
    "tomography",
]

def mixture(matrix: Matrix, weights: Array | None, log: bool) -> Model: ...
def normal_means(
    estimates: Array, errors: Array, df: Array, grid: str, points: Array | None, level: float
) -> Model: ...
def portfolio(matrix: Matrix, are_prices: bool, assets: list[str], dates: list[str]) -> Model: ...
def price_history(
    table: Table, has_index: bool, are_prices: bool, missing: str
) -> tuple[Array, list[str], list[str], list[str]]: ...
def regressors(
    table: Table, terms: str | None, formula: str | None, missing: str
) -> tuple[Array, list[str], list[str]]: ...
def run_order(counts: list[int], seed: int) -> Array: ...
def design(candidates: Matrix, names: list[str]) -> Model: ...
def round_design(candidates: Matrix, x: Array, runs: int) -> tuple[list[int], float, float]: ...
def deconvolution(
    blurred: Array, psf: Array | str, background: Array | None, tv: float, boundary: str, iterations: int | None
) -> Model: ...
def poisson_inverse(operator: Matrix, counts: Array, background: Array, iterations: int | None) -> Model: ...
def tomography(effects: Array, is_complex: bool, counts: Array) -> Model: ...
