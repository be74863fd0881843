"""The log-optimal portfolio."""

from typing import Any

import numpy as np

from .. import _native
from .._core.arrays import matrix
from .._result import Result
from ._model import Model
from ._table import Frame, Table, column, is_frame, is_pandas_frame

__all__ = ["Portfolio"]


class Portfolio(Model):
    """The weights that, restored after every period, grow wealth fastest: −mean log (Ax)ᵢ on the simplex.

    `relatives` has a row for each period and a column for each asset: its price over the one before. A frame is read as
    the command reads a file, and `missing="drop"` leaves out its incomplete rows.

    Results have `assets` (the columns of a frame), `growth` (the mean log-return of a period), `wealth` (what 1 grew
    to) and `log_wealth` (at the start and after each period). The last three also come with the prefixes `equal_`,
    for equal weights, and `best_asset_`, for the column `best_asset` alone.
    """

    def __init__(self, relatives: Any, *, missing: str = "error") -> None:
        self._take(relatives, are_prices=False, missing=missing)

    @classmethod
    def from_prices(cls, prices: Any, *, missing: str = "error") -> "Portfolio":
        """The portfolio of positive prices, oldest first. A frame is put in order by its dates, if it has them."""
        portfolio = cls.__new__(cls)
        portfolio._take(prices, are_prices=True, missing=missing)
        return portfolio

    def _take(self, table: Any, are_prices: bool, missing: str) -> None:
        name, self._are_prices = "prices" if are_prices else "relatives", are_prices
        self._assets: list[str] = []
        self._dates: list[str] = []
        self._warnings: list[str] = []
        if is_frame(table):
            read = _native.nonnegative.price_history(*_with_index(table, name), are_prices, missing)
            table, self._assets, self._dates, self._warnings = read
        elif missing != "error":
            raise ValueError(f"missing={missing!r} needs a data frame")
        self._matrix = matrix(table, name)
        Model.__init__(self)

    def _build(self) -> _native.Model:
        return _native.nonnegative.portfolio(self._matrix, self._are_prices, self._assets, self._dates)

    def _describe(self, result: Result) -> None:
        result["assets"], result["warnings"] = self._assets or None, self._warnings + result["warnings"]
        for prefix in ("", "best_asset_", "equal_"):
            path = result[f"{prefix}log_wealth"]
            with np.errstate(over="ignore"):
                result[f"{prefix}growth"] = float(path[-1] / (len(path) - 1))
                result[f"{prefix}wealth"] = float(np.exp(path[-1]))


def _with_index(native: Any, name: str) -> tuple[Table, bool]:
    """All columns of a frame, and whether its index, which may hold the dates, comes before them."""
    label, index = None, None
    if is_pandas_frame(native):
        index = native.index.get_level_values(0)
        label, index = index.name, index.to_timestamp() if hasattr(index, "to_timestamp") else index
        if native.columns.nlevels > 1:
            native = native.set_axis([" ".join(map(str, key)).strip() for key in native.columns], axis=1)
    elif stored := getattr(getattr(native, "schema", None), "pandas_metadata", None):
        label = next((key for key in stored["index_columns"] if key in native.schema.names), None)
        index = None if label is None else native[label]
    frame = Frame(native, name)
    table = frame.table(range(len(frame.names)))
    if index is None:
        return table, False
    label = "(index)" if label is None or str(label) in table.names else str(label)
    return Table(name, [label, *table.names], table.rows, [column(index, "the index"), *table.columns]), True
