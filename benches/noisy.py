"""Functions with noisy values and no gradient, beside SciPy's methods at their defaults."""

import itertools
import warnings
from functools import partial

import numpy as np
from scipy import optimize

import cycloid

SOLVERS = {"`auto`": cycloid.minimize} | {
    name: partial(optimize.minimize, method=name) for name in ("L-BFGS-B", "Nelder-Mead", "Powell")
}
NOISES = (1e-9, 1e-6, 1e-3)
# A run has arrived if its true error is within this many standard deviations of the noise.
NEAR = 100


def problems():
    """Functions whose least value is 0, with a start."""
    for n, seed in itertools.product((2, 5, 10), range(4)):
        rng = np.random.default_rng([n, seed])
        A = np.linalg.qr(rng.normal(size=(n, n)))[0] * np.geomspace(1, 10, n)
        yield lambda x, A=A: np.sum((A @ (x - 1)) ** 2), rng.normal(size=n)
        yield lambda x, A=A: np.sum(np.hypot(1, A @ (x - 1)) - 1), rng.normal(size=n)
        yield optimize.rosen, rng.uniform(0, 0.5, n)


def run(solver, fun, x0, noise):
    """The true error in standard deviations of the noise, whether success was claimed, and the calls."""
    rng = np.random.default_rng(0)
    result = solver(lambda x: fun(x) + noise * rng.normal(), x0)
    return fun(result.x) / noise, result.success, result.nfev


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Noise | Solver | Arrived, of 36 | Success claimed elsewhere | Median error ÷ noise | Median calls |")
    print("|---" * 6 + "|")
    for noise, (name, solver) in itertools.product(NOISES, SOLVERS.items()):
        errors, claims, calls = np.transpose([run(solver, fun, x0, noise) for fun, x0 in problems()])
        counts = f"{np.sum(errors <= NEAR)} | {np.sum((errors > NEAR) & (claims > 0))}"
        print(f"| {noise:.0e} | {name} | {counts} | {np.median(errors):.2g} | {np.median(calls):.0f} |")
