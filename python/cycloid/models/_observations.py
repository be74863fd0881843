"""The rows of a regression, in memory or on Dask's workers, on their way through the encoder."""

import functools
import json
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .. import _native
from .._core.arrays import Array, Matrix, floats, matrix, numbers
from .._core.blocks import Blocks, aligned, compute, is_dask
from ._partitions import Partition, Partitions, for_each_numbered
from ._table import MOST_CLASSES, Column, Frame, Table, cells_of, column, is_frame, is_missing, require_one_index


class ModelFormula(NamedTuple):
    """Stands in for y, when a formula names the target and the terms."""

    text: str


class Rows(NamedTuple):
    """The arrays of a regression, or of one partition of it, as the engine borrows them."""

    X: Matrix
    y: Array
    weights: Array | None
    offset: Array | None
    # The further vectors that were given, by name. Labels have become codes.
    others: dict[str, Array]
    # Which of the given rows these are, unless they are all.
    kept: Array | None


@dataclass(frozen=True)
class Recipe:
    """How to read any of the rows. Columns are known by their places in the frame."""

    loss: str
    classifies: bool
    missing: str
    plan: str
    # Whether the features are the columns as they stand, so that they need not pass through the encoder.
    is_matrix: bool
    places: list[int]
    labelled: set[int]
    target: int | None
    # The vectors that are columns of the frame, with their names there, and the vectors that hold labels.
    named: dict[str, str]
    labels: list[str]


class Part:
    """Some rows, ready for the native module."""

    def __init__(self, recipe: Recipe, given: dict[str, Any], name: str = "X") -> None:
        require_one_index(**given)
        given = dict(given)
        self.recipe, X = recipe, given.pop("X")
        self.frame = Frame(X, name) if is_frame(X) else None
        self.class_offsets = class_offsets(given) if recipe.loss == "softmax" else None
        if recipe.is_matrix:
            self.matrix = matrix(X if self.frame is None else self.frame.array(), "X")
            self.table = Table(name, [], self.matrix.shape[0])
        elif self.frame is not None:
            self.table = self.frame.table(recipe.places, recipe.labelled)
        else:
            array = numbers(X, "X")
            columns = (column(values, "X") for values in array.T)
            self.table = Table(name, _numbered(array.shape[1]), len(array), columns)
        is_labels = dict.fromkeys(recipe.labels, True) | {"y": recipe.classifies}
        self.columns = {key: column(value, key, is_labels.get(key, False)) for key, value in given.items()}
        self.vectors: dict[str, Table | str] = {key: vector_table(key, one) for key, one in self.columns.items()}
        self.vectors |= recipe.named

    @property
    def has_gaps(self) -> bool:
        """Whether a frame that was taken for a matrix needs the encoder after all, which counts missing values."""
        if self.frame is None or not self.recipe.is_matrix:
            return False
        return not np.isfinite([self.matrix.values.min(initial=0), self.matrix.values.max(initial=0)]).all()

    def originals(self) -> dict[str, Any]:
        """For each label of a classifier's target, the value as the user wrote it."""
        if self.frame is not None and self.recipe.target is not None:
            values = self.frame.column(self.recipe.target, True).originals
        else:
            values = self.columns["y"].originals if "y" in self.columns else ()
        values = values[: 2 * MOST_CLASSES]
        return dict(zip(_native.table.labels(cells_of(values)), values, strict=True))

    def observe(self, learned: str | None, penalised: bool) -> tuple[Rows, Any]:
        """The arrays and, if nothing was learned before, what these rows settle."""
        fields, lesson = _native.table.observe(self.table, self.vectors, self.recipe, learned, penalised)
        fields["X"] = self.matrix if self.recipe.is_matrix else Matrix(*fields["X"])
        rows = Rows(**fields)
        if self.class_offsets is None:
            return rows, lesson
        if len(self.class_offsets) != self.table.rows:
            raise ValueError(f"offset has the shape {self.class_offsets.shape}, but X has {self.table.rows} rows")
        return rows._replace(offset=self.class_offsets if rows.kept is None else self.class_offsets[rows.kept]), lesson


def class_offsets(vectors: dict[str, Any]) -> Array | None:
    """Takes out the offset of a softmax, which has a column for each class."""
    return floats(vectors.pop("offset"), "offset") if np.ndim(vectors.get("offset", 0)) == 2 else None


def vector_table(name: str, values: Column) -> Table:
    """The table whose one column is an argument."""
    return Table(name, [name], len(values.values), [values])


def _numbered(count: int) -> list[str]:
    return [str(number + 1) for number in range(count)]


class Observations:
    """What was given for the rows, and what they settle: levels, knots and classes.

    `vectors` has one value for each row under each name, or None, or the name of a column of X. Beside y, weights,
    offset and exposure they may be any numbers, or labels if `labels` names them: all keep step with the rows.
    """

    def __init__(
        self,
        X: Any,
        vectors: dict[str, Any],
        *,
        loss: str,
        classifies: bool,
        intercept: bool,
        missing: str,
        penalised: bool,
        labels: tuple[str, ...] = (),
    ) -> None:
        vectors = {name: value for name, value in vectors.items() if value is not None}
        self.formula = vectors.pop("y").text if isinstance(vectors.get("y"), ModelFormula) else None
        named = {name: vectors.pop(name) for name, value in list(vectors.items()) if isinstance(value, str)}
        self.given: dict[str, Any] = {"X": X, **vectors}
        self.target = str(getattr(vectors.get("y"), "name", None) or "y")
        if is_dask(X):
            self.given = dict(zip(self.given, aligned(**self.given), strict=True))
        self.recipe = Recipe(loss, classifies, missing, "", False, [], set(), None, named, list(labels))
        self._first_rows: Rows | None = None
        self._plan(intercept, may_be_matrix=True)
        if not self._learn(penalised):
            self._plan(intercept, may_be_matrix=False)
            self._learn(penalised)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_first_rows": None}

    @property
    def is_remote(self) -> bool:
        """Whether the rows are on Dask's workers."""
        return isinstance(self.given["X"], Blocks)

    def _plan(self, intercept: bool, may_be_matrix: bool) -> None:
        X, recipe = self.given["X"].meta if self.is_remote else self.given["X"], self.recipe
        needs_names = self.formula is not None or bool(recipe.named)
        # Those of a frame's columns. Without them, features have numbers.
        self.names: list[str] | None = None
        if is_frame(X):
            frame = Frame(X, "X")
            header, self.names, types = frame.header(), frame.names, frame.types()
            is_matrix = may_be_matrix and not needs_names and all(dtype.is_float() for dtype in types)
            for name, dtype in zip(frame.names, types, strict=True):
                if dtype.is_temporal() and not needs_names:
                    raise TypeError(f"column {name!r} of X holds {dtype}; convert it to real numbers or leave it out")
        elif needs_names:
            raise TypeError(f"a formula or the name of a column needs a data frame, not {type(X).__name__}")
        else:
            # Only the encoder can leave out the incomplete rows of an array.
            is_matrix = recipe.missing != "drop" or scipy.sparse.issparse(X) or np.ndim(X) != 2
            header = Table("X", [] if is_matrix else _numbered(np.shape(X)[1]), 0)
        plan = _native.table.plan(header, self.formula, list(recipe.named.values()), intercept, is_matrix)
        if self.formula is not None and plan["response"] is None:
            raise ValueError(f"the formula needs a left side that names the target, as in 'y ~ {self.formula:.40}'")
        if self.formula is None and "y" not in self.given and "y" not in recipe.named:
            raise TypeError("y must hold the target of each row, or name its column")
        if recipe.loss == "softmax" and (plan["has_offsets"] or "offset" in recipe.named):
            raise ValueError("one offset would shift all classes of a softmax alike")
        places = dict(zip(recipe.named, plan["named"], strict=True))
        if "y" in places:
            self.target = header.names[places["y"]]
        self.target, self.intercept = plan["response"] or self.target, bool(plan["intercept"])
        target = places.get("y", plan["response_column"]) if recipe.classifies else None
        labelled = {*plan["categories"], *(places[name] for name in recipe.labels if name in places), target}
        self.recipe = replace(
            recipe,
            plan=plan["text"],
            is_matrix=is_matrix,
            places=[*plan["columns"], *plan["named"]],
            labelled={place for place in labelled if place is not None},
            target=target,
        )

    def _learn(self, penalised: bool) -> bool:
        """False if the features cannot be taken as they stand."""
        if self.is_remote:
            survey = functools.partial(_survey, self.recipe, list(self.given))
            parts = compute(for_each_numbered(survey, *self.given.values()))
            if None in parts:
                return False
            lesson = _native.table.learn([part[0] for part in parts], self.recipe)
            originals = {label: value for part in parts for label, value in part[1].items()}
        else:
            part = Part(self.recipe, self.given)
            if part.has_gaps:
                return False
            self._first_rows, lesson = part.observe(None, penalised)
            originals = part.originals() if self.recipe.classifies else {}
        self.learned, labels, self.warnings, dropped = lesson
        # A target that the formula computes has only the encoder's numbers.
        self.classes = np.array([originals[label] if label in originals else float(label) for label in labels])
        self.dropped_rows, self._first_coding = json.loads(dropped), penalised
        return True

    def features(self, penalised: bool) -> list[str] | None:
        """Their names, if the columns have any."""
        if self.recipe.is_matrix or self.names is None:
            return self.names
        return _native.table.features(self.learned, penalised)

    def width(self, penalised: bool) -> int:
        """The number of features."""
        X, features = self.given["X"], self.features(penalised)
        return len(features) if features is not None else int(np.shape(X.meta if self.is_remote else X)[1])

    def features_of(self, penalised: bool, argument: str, name: Any) -> list[int]:
        """The places of the features that an argument means by a feature's name, a column's name or a number."""
        features, width = self.features(penalised) or [], self.width(penalised)
        if str(name) in features:
            return [features.index(str(name))]
        if isinstance(name, str) and features and not self.recipe.is_matrix:
            return _native.table.features_of(self.learned, penalised, argument, name)
        if not hasattr(name, "__index__") or not -width <= operator.index(name) < width:
            raise ValueError(
                f"{argument}: {name!r:.60} is neither the name nor the number of one of the {width} features"
            )
        return [operator.index(name) % width]

    def keep_baselines(self, names: list[str]) -> None:
        """Let the categories among these columns keep their baseline under a penalty."""
        if names and not self.recipe.is_matrix:
            self.learned = _native.table.keep_baselines(self.learned, names)
            self._first_rows = None if self._first_coding else self._first_rows

    def kept(self, penalised: bool, argument: str) -> Array:
        """Which of the given rows the engine has."""
        if self.is_remote:
            raise ValueError(f"{argument} needs rows that are in memory")
        rows = self.rows(penalised)
        return np.arange(len(rows.y)) if rows.kept is None else rows.kept

    def codes(self, penalised: bool, argument: str, labels: Any) -> list[int]:
        """A number for the label of each row that the engine has, from a vector or the name of a column of X."""
        kept, X = self.kept(penalised, argument), self.given["X"]
        frame = Frame(X, "X") if is_frame(X) else None
        if isinstance(labels, str):
            if frame is None or labels not in frame.names:
                raise ValueError(f"{argument} names the column {labels!r}, which X does not have")
            labels = frame.series(frame.names.index(labels)).to_numpy()
        require_one_index(X=X, **{argument: labels})
        values, rows = np.asarray(labels), np.shape(X)[0] if frame is None else frame.rows
        if values.shape not in ((rows,), (rows, 1)):
            raise ValueError(
                f"{argument} must have a label for each of the {rows} rows, but its shape is {values.shape}"
            )
        values = values.ravel()[kept].tolist()
        places = {label: place for place, label in enumerate(dict.fromkeys(values))}
        if any(map(is_missing, places)):
            raise ValueError(f"{argument} has no label in some rows; fill them in or drop the rows")
        return [places[label] for label in values]

    def rows(self, penalised: bool) -> Rows:
        """The arrays of rows in memory."""
        if self._first_rows is not None and penalised == self._first_coding:
            return self._first_rows
        return Part(self.recipe, self.given).observe(self.learned, penalised)[0]

    def partitions(
        self, penalised: bool, view: Callable[..., _native.partition.Partition], *leading: Any
    ) -> Partitions:
        """Rows on Dask's workers, each part of which the engine sees as `view(*leading, rows)`."""
        read = functools.partial(_rows, self.recipe, list(self.given), self.learned, penalised)
        return Partitions(functools.partial(_partition, read, view, leading), *self.given.values())


def _survey(recipe: Recipe, keys: list[str], index: int, *blocks: Any) -> tuple[str, dict[str, Any]] | None:
    part = Part(recipe, dict(zip(keys, blocks, strict=True)), f"partition {index} of X")
    if part.has_gaps:
        return None
    return _native.table.survey(part.table, part.vectors, recipe), part.originals() if recipe.classifies else {}


def _rows(recipe: Recipe, keys: list[str], learned: str, penalised: bool, *blocks: Any) -> Rows:
    return Part(recipe, dict(zip(keys, blocks, strict=True))).observe(learned, penalised)[0]


def _partition(
    read: Callable[..., Rows], view: Callable[..., Any], leading: tuple[Any, ...], *blocks: Any
) -> Partition:
    return Partition(view, *leading, read(*blocks))
