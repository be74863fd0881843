from .._arrays import Array, Matrix
from ..models._regression import Rows, Terms
from . import Model

__all__ = ["build", "predict"]

def build(terms: Terms, rows: Rows) -> Model: ...
def predict(loss: str, coef: Array, intercept: Array, matrix: Matrix, offset: Array | None) -> Array: ...
