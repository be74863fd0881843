"""A fitted model apart from its data: what a model file holds."""

import functools
import json
import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._core.arrays import Array, matrix
from .._core.blocks import aligned, is_dask
from ._observations import class_offsets, vector_table
from ._table import Frame, Table, column, is_frame, require_one_index

__all__ = ["SavedModel", "load"]


class Fit(NamedTuple):
    """What the native module makes a model file of."""

    loss: str
    target: str
    learned: str
    penalised: bool
    is_matrix: bool
    names: list[str] | None
    coef: Array
    intercept: list[float]
    offset: str | None
    exposure: str | None
    l1: float
    l2: float
    positive: bool
    reason: str
    settings: str


class SavedModel:
    """A model from a file that `cycloid fit --out`, `cycloid curve --out` or a model's `save` wrote.

    Attributes
    ----------
    model, target
        The kind of model, such as "poisson" or "curve", and the name of what it predicts.
    columns
        The names of the columns that `predict` needs.
    features, coef, intercept, classes
        For a regression, as in the result of its fit. The classes are numbers if they all are, and otherwise text.
    fields
        All that the file holds.
    """

    def __init__(self, native: _native.table.Saved) -> None:
        self._native = native

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_text, (self._native.text(),)

    def __repr__(self) -> str:
        return f"SavedModel({self.model} of {self.target!r} on {len(self.columns)} columns)"

    @functools.cached_property
    def fields(self) -> dict[str, Any]:
        return dict(json.loads(self._native.text()))

    @property
    def model(self) -> str:
        return str(self.fields["model"])

    @property
    def target(self) -> str:
        return str(self.fields["target"])

    @property
    def columns(self) -> list[str]:
        return [name for name, _ in self._native.columns()]

    @property
    def features(self) -> list[str] | None:
        return self._native.features()

    @property
    def coef(self) -> Array | None:
        rows = self.fields.get("coef")
        return None if rows is None else np.array(rows if len(rows) > 1 else rows[0])

    @property
    def intercept(self) -> Any:
        values = self.fields.get("intercept")
        return None if values is None else np.array(values) if len(values) > 1 else values[0]

    @property
    def classes(self) -> Array | None:
        labels = self.fields.get("classes")
        try:
            values = np.array([json.loads(label) for label in labels]) if labels else None
        except ValueError:
            return np.array(labels)
        return values if values is None or (values.ndim == 1 and values.dtype.kind in "biuf") else np.array(labels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. If that fails, a file that was there before is left as it was."""
        self._native.save(path)

    def predict(
        self, X: Any, *, offset: Any = None, exposure: Any = None, missing: str = "error", unseen: str = "error"
    ) -> Any:
        """The mean of each row of `X`, or its probability of the positive class or of each class.

        Parameters
        ----------
        X
            A frame with the raw columns, which are matched by name; or an array of the features. The rows of a Dask
            collection give a Dask array.
        offset, exposure
            A value for each row, or the name of a column. By default the column that the fit used.
        missing
            With "drop", a row with a missing value gives NaN and is no error.
        unseen
            With "missing", the same for a row with a category that the fit did not see.
        """
        return self._predict(X, {"offset": offset, "exposure": exposure}, (missing, unseen), warns=True)

    def _predict(self, X: Any, vectors: dict[str, Any], rules: tuple[str, str], warns: bool) -> Any:
        named = {name: value for name, value in vectors.items() if isinstance(value, str)}
        given = {"X": X} | {name: value for name, value in vectors.items() if value is not None and name not in named}
        if is_dask(X):
            first, *beside = aligned(**given)
            outputs = self._native.outputs()
            means = functools.partial(_of_block, self, list(given), named, rules)
            return first.map(means, *beside, meta=np.empty((0, outputs) if outputs > 1 else 0)).to_array()
        values, messages = self._of_rows(given, named, rules)
        for message in messages if warns else ():
            warnings.warn(message, stacklevel=3)
        return values

    def _of_rows(self, given: dict[str, Any], named: dict[str, str], rules: tuple[str, str]) -> tuple[Array, list[str]]:
        require_one_index(**given)
        X = given.pop("X")
        shifts = class_offsets(given) if self._native.outputs() > 1 else None
        vectors: dict[str, Table | str] = {name: vector_table(name, column(one, name)) for name, one in given.items()}
        if is_frame(X):
            frame, columns = Frame(X, "X"), self._native.columns()
            names = [name for name, _ in columns]
            # A model that was fitted to an array has only the places of its columns to go by.
            if names != [str(place + 1) for place in range(len(frame.names))] or set(names) == set(frame.names):
                places = self._native.locate(frame.header(), list(named.values()))
                labelled = {place for place, (_, are_labels) in zip(places, columns, strict=False) if are_labels}
                return self._native.predict(frame.table(places, labelled), None, vectors | named, shifts, rules)
            X = frame.array()
        features = matrix(X, "X")
        if rules[0] == "drop" and features.indices is None and not np.isfinite(features.values).all():
            names, array = self.columns, features.values.reshape(features.shape, order="C" if features.by_rows else "F")
            if len(names) == features.shape[1] and names == self.features:
                table = Table("X", names, len(array), (column(values, "X") for values in array.T))
                return self._native.predict(table, None, vectors | named, shifts, rules)
        return self._native.predict(Table("X", [], features.shape[0]), features, vectors | named, shifts, rules)


def _of_block(model: SavedModel, keys: list[str], named: dict[str, str], rules: tuple[str, str], *blocks: Any) -> Array:
    return model._of_rows(dict(zip(keys, blocks, strict=True)), named, rules)[0]


def _from_text(text: str) -> SavedModel:
    return SavedModel(_native.table.read(text.encode(), "the model"))


def load(path: str | os.PathLike[str]) -> SavedModel:
    """Read a model file of this or any earlier release, written by the command or by a model's `save`."""
    model = SavedModel(_native.table.read(Path(path).read_bytes(), os.fspath(path)))
    if (reason := model.fields["reason"]) != "converged":
        warnings.warn(f"the fit in {os.fspath(path)} did not converge ({reason})", stacklevel=2)
    return model
