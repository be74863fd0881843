"""A regression's penalty and bounds, from the user's words to an entry for each feature."""

import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import vector
from .._core.checks import non_negative

# The places of the features that an argument means by a name or a number.
Lookup = Callable[[str, Any], list[int]]


class Terms(NamedTuple):
    """What is fitted to the rows. An empty list treats all features alike."""

    loss: str
    setting: float | None
    l1: float
    l2: float
    l1_factors: list[float]
    l2_factors: list[float]
    unpenalised: list[int]
    standardize: bool | None
    bounds: list[tuple[float, float]]
    positive: bool
    intercept: bool
    weight_kind: str | None
    features: list[str] | None


def switch(value: Any, name: str) -> bool:
    """True or False. A list would count as true whatever it holds."""
    if not isinstance(value, (bool, np.bool_, numbers.Integral)):
        advice = "; bounds takes a pair for each column" if name == "positive" else ""
        raise TypeError(f"{name} must be True or False, not {value!r:.60}{advice}")
    return bool(value)


def strength(value: Any, name: str) -> tuple[float, list[float]]:
    """A number with no factors, or 1 with a vector's entries as the factors."""
    if isinstance(value, (str, Mapping)) or np.ndim(value) == 0:
        return non_negative(value.item() if isinstance(value, np.ndarray) else value, name), []
    factors = vector(value, name)
    if not len(factors) or not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"{name} must have an entry of zero or more for each feature, not {value!r:.60}")
    return (1.0, factors.tolist()) if factors.any() else (0.0, [])


def columns(value: Any, name: str) -> list[Any]:
    """One column or several, by name or by number."""
    if value is None:
        return []
    listed = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if any(isinstance(entry, (bool, np.bool_)) for entry in listed):
        raise TypeError(f"{name} takes the names or the numbers of columns, not True and False")
    return listed


def bounds_of(value: Any, width: int, lookup: Lookup) -> list[tuple[float, float]]:
    """From a mapping of columns to pairs, or a pair for each feature. None is no bound."""
    if value is None:
        return []
    if not isinstance(value, Mapping):
        if not isinstance(value, Iterable) or isinstance(value, str) or len(value := list(value)) != width:
            raise ValueError(f"bounds must map columns to pairs, or have a pair for each of the {width} features")
        return [_pair(pair) for pair in value]
    bounds = [(-np.inf, np.inf)] * width
    for column, pair in value.items():
        for place in lookup("bounds", column):
            bounds[place] = _pair(pair)
    return bounds


def _pair(pair: Any) -> tuple[float, float]:
    try:
        lower, upper = pair
        return -np.inf if lower is None else float(lower), np.inf if upper is None else float(upper)
    except (TypeError, ValueError):
        raise ValueError(f"bounds must be pairs such as (0, None), not {pair!r:.60}") from None
