"""Users' numbers as arrays that the engine can read in place. The native module calls these too."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator

Array: TypeAlias = NDArray[Any]


def numbers(value: Any, name: str) -> Array:
    """`value` as an array of real or complex numbers, in the type and layout that it has."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        value = np.where(value.mask, np.nan, value.data)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind in "biufc":
        return array
    if array.dtype.kind != "O":
        raise TypeError(f"{name} must hold numbers, not {'text' if array.dtype.kind in 'SUT' else array.dtype}")
    for index, entry in np.ndenumerate(array):
        if not hasattr(entry, "__float__"):
            place = f" at {list(index)}" if index else ""
            raise TypeError(f"{name} must hold numbers, but it is {entry!r:.60}{place}")
    return array.astype(np.float64)


def floats(value: Any, name: str, complex_entries: bool = False) -> Array:
    """`value` as a C-ordered array of doubles, copied only if it is not one."""
    array = numbers(value, name)
    if array.dtype.kind == "c" and not complex_entries:
        raise TypeError(f"{name} must be real, not complex")
    return _in_one_piece(np.asarray(array, dtype=np.complex128 if complex_entries else np.float64, order="C"))


def _in_one_piece(array: Array) -> Array:
    return array if array.flags.aligned and array.flags.c_contiguous else array.copy()


def vector(value: Any, name: str) -> Array:
    """`value` as a flat array of doubles. A single column counts as one."""
    array = floats(value, name)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise ValueError(f"{name} must have one dimension, but its shape is {array.shape}")
    return array.reshape(-1)


def point(value: Any, name: str) -> Array:
    """A real or complex point of any shape. As in SciPy, a scalar is a vector of one entry."""
    array = numbers(value, name)
    return floats(array if array.ndim else array.reshape(1), name, array.dtype.kind == "c")


class Matrix(NamedTuple):
    """The arrays of a dense or compressed matrix. `by_rows` means C order or CSR."""

    shape: tuple[int, int]
    by_rows: bool
    values: Array
    indices: Array | None = None
    offsets: Array | None = None


def matrix(value: Any, name: str) -> Matrix:
    """A dense or sparse matrix of singles or doubles, copied only where the kernels cannot read it as it lies."""
    if isinstance(value, Matrix):
        return value
    data = value if scipy.sparse.issparse(value) else numbers(value, name)
    if data.ndim != 2:
        raise ValueError(f"{name} must have two dimensions, rows and columns, but its shape is {data.shape}")
    if data.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not complex")
    if data.dtype not in (np.float32, np.float64):
        data = data.astype(np.float64)
    shape = (data.shape[0], data.shape[1])
    if isinstance(data, np.ndarray):
        by_rows = data.flags.c_contiguous or not data.flags.f_contiguous
        return Matrix(shape, by_rows, _in_one_piece(data.ravel("C" if by_rows else "F")))
    if data.format not in ("csr", "csc"):
        data = data.tocsr()
    if not data.has_canonical_format:
        data = data.copy()
        data.sum_duplicates()
    parts = (data.data[: data.nnz], data.indices[: data.nnz], data.indptr)
    return Matrix(shape, data.format == "csr", *map(_in_one_piece, parts))


def compressed(value: Any, name: str, shape: tuple[int, int]) -> Array | tuple[Array, Array, Array]:
    """A matrix of this shape: the offsets, indices and values of its rows if it is sparse, or else its flat entries."""
    if not scipy.sparse.issparse(value):
        value = floats(dense(value), name)
        has_axes_of_x = value.ndim > 2 and shape[0] in np.cumprod(value.shape)
        if value.size == shape[0] * shape[1] and (1 in shape or has_axes_of_x):
            return floats(value.reshape(-1), name)
    elif value.ndim == 1:
        value = value.reshape(1, -1)
    if value.shape != shape:
        raise ValueError(f"{name} has the shape {value.shape}, but {shape} is needed")
    if isinstance(value, np.ndarray):
        return value.reshape(-1)
    parts = matrix(value.tocsr(), name)
    return np.asarray(parts.offsets, np.uintp), np.asarray(parts.indices, np.uintp), floats(parts.values, name)


def dense(operator: Any) -> Any:
    """The entries of an array, a sparse matrix or a `LinearOperator`."""
    if isinstance(operator, LinearOperator):
        return operator @ np.eye(operator.shape[1])
    return operator.toarray() if scipy.sparse.issparse(operator) else operator


def times(hessian: Any, v: Array) -> Any:
    """The product of an array, a sparse matrix or a `LinearOperator` with a point of any shape."""
    if not isinstance(hessian, LinearOperator) and not scipy.sparse.issparse(hessian):
        hessian = floats(hessian, "the result of hess")
        hessian = hessian.reshape(v.size, v.size) if hessian.size == v.size**2 else hessian
    if hessian.shape != (v.size, v.size):
        raise ValueError(f"the result of hess has the shape {hessian.shape}, but {(v.size, v.size)} is needed")
    return hessian @ v.ravel()
