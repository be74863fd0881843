"""Checks of the numbers that are given as settings."""

import math
import numbers
from typing import Any

LARGEST_COUNT = 2**63 - 1


def non_negative(value: Any, name: str) -> float:
    """A real number that is zero or more."""
    if not isinstance(value, (float, numbers.Real)):
        raise TypeError(f"{name} must be a number, not {value!r:.60}")
    if not float(value) >= 0:
        raise ValueError(f"{name} must be zero or more, not {value}")
    return float(value)


def count(value: Any, name: str) -> int:
    """A whole number that is zero or more. It may be written as 1e4, or as infinity for no limit."""
    number = non_negative(value, name)
    if math.isfinite(number) and not number.is_integer():
        raise ValueError(f"{name} must be a whole number, not {value}")
    return int(min(value, LARGEST_COUNT))


def budget(value: Any, name: str) -> int:
    """A count that, as in SciPy, need not be whole: it is spent once it is reached."""
    return math.ceil(min(non_negative(value, name), LARGEST_COUNT))
