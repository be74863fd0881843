"""The columns of pandas, polars and Arrow frames, as they are handed to the encoder that the command uses too."""

import contextlib
import decimal
import itertools
import numbers
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._core.arrays import Array, vector

# A whole number of more digits than a double holds can only be a label as text.
LONGEST_CODE = 10**15
# The limit of a softmax. A column of measurements has far more different values, which need not travel.
MOST_CLASSES = 1000


class Column(NamedTuple):
    """Numbers, among which NaN is missing; or else codes that point into `cells`, which stand for `originals`."""

    values: Array
    cells: list[float | str] | None = None
    is_text: bool = False
    # For a categorical type its levels, or an empty list if it declares no order.
    order: list[float | str] | None = None
    originals: Sequence[Any] = ()


class Table(NamedTuple):
    """`name` is for messages. The columns may be made as they are asked for."""

    name: str
    names: list[str]
    rows: int
    columns: Iterable[Column] = ()


def _is_a(value: Any, module: str, *types: str) -> bool:
    """Nothing has a library's type unless that library is loaded."""
    if isinstance(value, np.ndarray):
        return False
    return any(isinstance(value, getattr(sys.modules.get(module), name, ())) for name in types)


def is_pandas_frame(value: Any) -> bool:
    """Whether this is a pandas `DataFrame`."""
    return _is_a(value, "pandas", "DataFrame")


def is_frame(value: Any) -> bool:
    """Whether this is a data frame in this process, of any library."""
    # Asking every library costs as much as a small fit does.
    if isinstance(value, np.ndarray):
        return False
    return nw.dependencies.is_into_dataframe(value) or _is_batch_or_query(value)


def _is_batch_or_query(value: Any) -> bool:
    return _is_a(value, "pyarrow", "RecordBatch") or _is_a(value, "polars", "LazyFrame")


class Frame:
    """A data frame of any library, whose columns are known by their places."""

    def __init__(self, native: Any, name: str) -> None:
        if _is_batch_or_query(native):
            native = native.collect() if hasattr(native, "collect") else sys.modules["pyarrow"].table(native)
        self.native, self.name = native, name
        try:
            self._frame: Any = nw.from_native(native, eager_only=True)
        except nw.exceptions.DuplicateError as error:
            raise ValueError(f"{name} has two columns of one name; rename one. {error}") from None
        # An index that pandas stored in an Arrow table is no column of data.
        stored = native.schema.pandas_metadata if _is_a(native, "pyarrow", "Table") else None
        index = stored["index_columns"] if stored else []
        self._keys = [key for key in self._frame.columns if key not in index]
        self.names, self.rows = [str(key) for key in self._keys], len(self._frame)

    def header(self) -> Table:
        """The names without the rows."""
        return Table(self.name, self.names, 0)

    def series(self, place: int) -> Any:
        """One column, as narwhals presents it."""
        return self._frame.get_column(self._keys[place])

    def table(self, places: Iterable[int], labelled: Collection[int] = ()) -> Table:
        """Some columns. Those among `labelled` will be read as labels even if they are numbers."""
        places = list(dict.fromkeys(places))
        columns = (self.column(place, place in labelled) for place in places)
        return Table(self.name, [self.names[place] for place in places], self.rows, columns)

    def column(self, place: int, are_labels: bool = False) -> Column:
        """One column, ready to be handed over."""
        return _of_series(self.series(place), f"column {self.names[place]!r} of {self.name}", are_labels)

    def types(self) -> list[Any]:
        """The narwhals type of each column."""
        schema = self._frame.schema
        return [schema[key] for key in self._keys]

    def array(self) -> Array:
        """All columns as numbers. A pandas frame of one floating type is not copied."""
        if is_pandas_frame(self.native) and set(self.native.dtypes) in ({np.dtype("f4")}, {np.dtype("f8")}):
            return np.asarray(self.native.to_numpy())
        array = np.empty((self.rows, len(self.names)), order="F")
        for place, name in enumerate(self.names):
            series = self.series(place)
            is_number = series.dtype.is_numeric() or series.dtype == nw.Boolean
            array[:, place] = _numbers(series) if is_number else vector(series.to_numpy(), f"column {name!r}")
        return array


def column(value: Any, name: str, are_labels: bool = False) -> Column:
    """An argument with one value for each row: a series of any library, an array or a list."""
    if is_frame(value) and len((frame := Frame(value, name)).names) == 1:
        return frame.column(0, are_labels)
    if _is_a(value, "pandas", "Categorical", "Index") or _is_a(value, "pandas.api.extensions", "ExtensionArray"):
        value = sys.modules["pandas"].Series(value)
    elif _is_a(value, "pyarrow", "Array"):
        value = sys.modules["pyarrow"].chunked_array([value])
    if not isinstance(value, np.ndarray) and nw.dependencies.is_into_series(value):
        return _of_series(nw.from_native(value, series_only=True), name, are_labels)
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        masked: Any = value
        value = np.where(masked.mask, None, masked.data)
    array = np.asarray(value)
    if array.dtype.kind in "US" and not isinstance(value, np.ndarray):
        # NumPy would spell out a NaN among strings.
        array = np.asarray(value, dtype=object)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise ValueError(f"{name} must have one dimension, but its shape is {array.shape}")
    return _of_array(array.reshape(-1), name, are_labels)


def _of_array(array: Array, name: str, are_labels: bool) -> Column:
    if array.dtype.kind == "b":
        return Column(array.astype(np.uint32), ["false", "true"], originals=(False, True))
    if array.dtype.kind in "OUST":
        return _coded(array.tolist(), name)
    if (
        array.dtype.kind in "iu"
        and are_labels
        and max(-int(array.min(initial=0)), array.max(initial=0)) >= LONGEST_CODE
    ):
        return _coded(array.tolist(), name)._replace(order=[])
    return Column(vector(array, name), originals=np.unique(array)[: MOST_CLASSES + 1].tolist() if are_labels else ())


def _numbers(series: Any) -> Array:
    return np.ascontiguousarray(series.cast(nw.Float64).to_numpy(), np.float64)


def _of_series(series: Any, name: str, are_labels: bool) -> Column:
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        if not dtype.is_decimal() and not series.null_count():
            return _of_array(series.to_numpy(), name, are_labels)
        if not are_labels and dtype != nw.Boolean:
            return Column(_numbers(series))
    if dtype.is_nested() or dtype in (nw.Duration, nw.Time):
        raise TypeError(f"{name} holds {dtype}; convert it to real numbers or leave it out")
    if series.implementation.is_pandas() and dtype in (nw.Categorical, nw.Enum):
        # pandas has the codes already, so only the distinct values need pass through Python.
        codes, distinct = series.to_native().factorize(use_na_sentinel=False)
        found = _coded(distinct.tolist(), name)
        found = found._replace(values=found.values[codes])
    else:
        found = _coded(series.to_list(), name)
    return found._replace(order=_order(series, found)) if dtype in (nw.Categorical, nw.Enum) else found


def _coded(values: list[Any], name: str) -> Column:
    try:
        places = dict(zip(dict.fromkeys(values), itertools.count()))
    except TypeError:
        raise TypeError(f"{name} holds lists or records; flatten it or leave it out") from None
    if any(isinstance(value, (complex, np.complexfloating)) for value in places):
        raise TypeError(f"{name} must be real, not complex")
    present = [value for value in places if not is_missing(value)]
    is_text = bool(present) and all(isinstance(value, (str, bytes)) for value in present)
    codes = np.fromiter(map(places.__getitem__, values), np.uint32, len(values))
    return Column(codes, cells_of(places), is_text, None, list(places))


def is_missing(value: Any) -> bool:
    """Whether this is one of the ways in which libraries say that there is no value."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _cell(value: Any) -> float | str:
    if isinstance(value, str):
        return value
    if is_missing(value):
        return ""
    if isinstance(value, (bool, np.bool_)) or (isinstance(value, int) and abs(value) >= LONGEST_CODE):
        return str(value)
    if isinstance(value, (numbers.Real, decimal.Decimal)):
        return float(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _order(series: Any, found: Column) -> list[float | str]:
    """An order that the library would have chosen by itself is no declaration: sorted, or as the values first come."""
    if series.implementation.is_polars() and series.dtype != nw.Enum:
        return []
    levels = list(series.dtype.categories) if series.dtype == nw.Enum else series.cat.get_categories().to_list()
    if series.dtype != nw.Enum and not nw.is_ordered_categorical(series):
        with contextlib.suppress(TypeError):
            present = [value for value in found.originals if not is_missing(value)]
            if levels == sorted(levels) or (series.implementation.is_pyarrow() and levels == present):
                return []
    return cells_of(levels)


def cells_of(values: Iterable[Any]) -> list[float | str]:
    """Values as the encoder gets them."""
    return [_cell(value) for value in values]


def require_one_index(**values: Any) -> None:
    """Rows are paired by their places, so pandas indexes that pair them otherwise are refused."""
    indexes = {name: value.index for name, value in values.items() if _is_a(value, "pandas", "DataFrame", "Series")}
    for (first, one), (second, other) in itertools.pairwise(indexes.items()):
        if len(one) == len(other) and not one.equals(other):
            remedy = f"align them with {second}.loc[{first}.index], or pass {second}.to_numpy() to pair them by place"
            raise ValueError(f"{first} and {second} have different indexes; {remedy}")
