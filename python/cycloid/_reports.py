"""Sampling, and comparisons of methods."""

from ._compare import Comparison, compare
from ._fokker_planck import FokkerPlanck, Law
from ._sample import Samples, sample

__all__ = ["Comparison", "FokkerPlanck", "Law", "Samples", "compare", "sample"]
