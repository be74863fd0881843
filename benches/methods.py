"""The calls that each method, with no key given, needs to cut the error to 1e-8 of its first value."""

import warnings

import numpy as np
from scipy.special import softmax

import cycloid

METHODS = ["auto", "gradient", "nesterov", "symplectic", "euler", "runge-kutta", "high-resolution", "relativistic"]
METHODS += ["heavy-ball", "ogm"]
METHODS += ["perturbed", "stochastic", "taylor:p=3", "taylor:p=4", *(f"rate-matching:p={p}" for p in (2, 3, 4))]
SIZE = 50


def problems():
    """A quadratic of condition 1e4, and a log-sum-exp, each with its gradient and Hessian."""
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(SIZE, SIZE)))[0]
    Q = basis * np.geomspace(1e-4, 1, SIZE) @ basis.T
    yield lambda x: (x @ Q @ x / 2, Q @ x), lambda _: Q
    A, b = rng.normal(size=(4 * SIZE, SIZE)), rng.normal(size=4 * SIZE)

    def hessian(x):
        p = softmax(A @ x + b)
        return A.T * p @ A - np.outer(p @ A, p @ A)

    yield lambda x: (np.logaddexp.reduce(A @ x + b), softmax(A @ x + b) @ A), hessian


def calls(method, fun, hess):
    start = np.ones(SIZE)
    best = cycloid.minimize(fun, start, jac=True, hess=hess, tol=1e-15).fun
    hess = hess if method.endswith(("3", "4")) else None
    trace = cycloid.minimize(fun, start, jac=True, hess=hess, method=method, tol=0, options={"maxiter": 50_000}).trace
    reached = np.flatnonzero(trace.fun - best <= 1e-8 * (trace.fun[0] - best))
    if not reached.size:
        return f"over {trace.njev[-1]}"
    return f"{trace.njev[reached[0]]}" + (f" + {trace.nhev[reached[0]]} H" if hess else "")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Method | Quadratic | Log-sum-exp |\n|---|---|---|")
    for method in METHODS:
        print(f"| `{method}` |", *(f"{calls(method, *problem)} |" for problem in problems()), flush=True)
