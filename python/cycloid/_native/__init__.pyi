from typing import Any, TypeAlias, final

from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._objective.function import Function
from .._optimize.constraints import Constraint
from .._settings import Settings
from . import least_squares as least_squares
from . import nonnegative as nonnegative
from . import partition as partition
from . import regression as regression
from . import reports as reports
from . import table as table
from . import theory as theory

__all__ = [
    "Model",
    "__version__",
    "least_squares",
    "minimize",
    "nonnegative",
    "partition",
    "regression",
    "reports",
    "run_command",
    "table",
    "theory",
]
__version__: str

# The fields of a result, and the exception that interrupted the run.
_Outcome: TypeAlias = tuple[dict[str, Any], BaseException | None]

@final
class Model:
    def solve(self, x0: ArrayLike | None, settings: Settings) -> _Outcome: ...
    def value_and_grad(self, x: ArrayLike, threads: int | None) -> tuple[float, Array]: ...

def minimize(
    function: Function,
    settings: Settings,
    domain: str | None,
    bounds: tuple[Array, Array] | None,
    constraints: list[Constraint] | None,
) -> _Outcome: ...
def run_command(arguments: list[str]) -> int: ...
