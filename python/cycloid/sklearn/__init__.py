"""scikit-learn estimators that run on cycloid, with scikit-learn's parameters, penalties and attributes.

Features need no scaling. Parameters that only steer scikit-learn's own solvers are accepted and have no effect.
`tol` is cycloid's relative duality gap, and its default is tight enough to settle the coefficients too.
`dual_gap_` is a proven bound on the distance from the optimum, in the objective whose loss is a mean; it is NaN where
there is none. `n_jobs` is the number of threads, by default one for each core. X and y may be Dask collections, and
predictions from those are Dask arrays.
"""

try:
    import sklearn as _  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("cycloid.sklearn needs scikit-learn: pip install 'cycloid[sklearn]'") from error

from ._generalised import GammaRegressor, PoissonRegressor, TweedieRegressor
from ._least_squares import ElasticNet, Lasso, LinearRegression, Ridge
from ._logistic import LogisticRegression, LogisticRegressionCV
from ._validated import ElasticNetCV, LassoCV, RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PoissonRegressor",
    "Ridge",
    "RidgeCV",
    "TweedieRegressor",
]

# So that pickles and representations name the public module.
for _name in __all__:
    globals()[_name].__module__ = __name__
