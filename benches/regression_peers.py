"""The solvers of scikit-learn, glum and skglm, each on the layout of the data that it likes best.

A solver is a function from a tolerance to the coefficients and the intercept.
"""

import numpy as np
import scipy.sparse
import skglm
from glum import GeneralizedLinearRegressor
from sklearn import linear_model

MANY = 100_000
# Past this many variables a Hessian is out of the question.
MOST_DENSE = 3000


def by_columns(X):
    return X.tocsc() if scipy.sparse.issparse(X) else np.asfortranarray(X)


def solver(make, X, y, **keywords):
    def run(tol):
        fitted = make(tol).fit(X, y, **keywords)
        return np.squeeze(fitted.coef_), np.squeeze(fitted.intercept_)

    return run


def scikit_learn(case):
    X, y, strength, is_small = case.X, case.y, case.l1 + case.l2, case.X.shape[1] < MOST_DENSE
    smooth = ["newton-cholesky"] * is_small + ["lbfgs"]
    if case.kind == "linear" and case.l1:
        for gram in [True] * (is_small and not scipy.sparse.issparse(X)) + [False]:
            terms = {"l1_ratio": case.l1 / strength, "precompute": gram, "max_iter": MANY}
            yield (
                "coordinates",
                solver(lambda tol, t=terms: linear_model.ElasticNet(strength, tol=tol, **t), by_columns(X), y),
            )
    elif case.kind == "linear" and not case.l2:
        yield "least squares", solver(lambda _: linear_model.LinearRegression(positive=case.positive), X, y)
    elif case.kind == "linear":
        for name in ["cholesky"] * is_small + ["sparse_cg", "lsqr"]:
            yield name, solver(lambda tol, n=name: linear_model.Ridge(case.l2 * len(y), solver=n, tol=tol), X, y)
    elif case.kind == "poisson":
        exposure = np.ones(len(y)) if case.offset is None else np.exp(case.offset)
        for name in [] if case.l1 else smooth:
            terms = {"alpha": case.l2 / exposure.mean(), "solver": name, "max_iter": MANY}
            make = lambda tol, t=terms: linear_model.PoissonRegressor(tol=tol, **t)  # noqa: E731
            yield name, solver(make, X, y / exposure, sample_weight=None if case.offset is None else exposure)
    else:
        liblinear = ["liblinear"] * (case.kind == "logistic" and not (case.l1 and case.l2))
        for name in [*([] if case.l1 else [*smooth, "newton-cg"]), *liblinear, "saga"]:
            # liblinear penalises the intercept, unless its column is large.
            terms = {"C": 1 / (strength * len(y)), "l1_ratio": case.l1 / strength, "solver": name, "max_iter": MANY}
            yield (
                name,
                solver(lambda tol, t=terms: linear_model.LogisticRegression(tol=tol, intercept_scaling=100, **t), X, y),
            )


def glum(case):
    family = {"linear": "normal", "logistic": "binomial", "poisson": "poisson"}.get(case.kind)
    if family and case.X.shape[1] < MOST_DENSE and not case.positive:
        strength = case.l1 + case.l2
        terms = {"family": family, "alpha": strength, "l1_ratio": case.l1 / (strength or 1), "max_iter": 1000}
        make = lambda tol: GeneralizedLinearRegressor(gradient_tol=tol, **terms)  # noqa: E731
        yield "IRLS", solver(make, by_columns(case.X), case.y, offset=case.offset)


def skglm_solvers(case):
    strength = case.l1 + case.l2
    if case.kind == "softmax" or case.offset is not None or not strength:
        return
    fit = {"linear": "Quadratic", "logistic": "Logistic", "poisson": "Poisson"}[case.kind]
    for name in ["ProxNewton"] * (case.kind != "linear") + ["AndersonCD"] * (case.kind != "poisson"):

        def make(tol, name=name):
            penalty = skglm.penalties.L1_plus_L2(strength, case.l1 / strength)
            method = getattr(skglm.solvers, name)(tol=tol, max_iter=1000, fit_intercept=True)
            return skglm.GeneralizedLinearEstimator(getattr(skglm.datafits, fit)(), penalty, method)

        yield name, solver(make, by_columns(case.X), case.y)


def solvers(case):
    """The likely winner comes first, so that the others are given up sooner."""
    offers = [("scikit-learn", scikit_learn), ("skglm", skglm_solvers), ("glum", glum)]
    for package, offer in reversed(offers) if case.l1 else offers:
        for name, run in offer(case):
            yield f"{package} {name}", run
