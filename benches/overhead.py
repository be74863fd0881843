"""The default method's own time per iteration beside L-BFGS-B's, and from Rust its time beside argmin's."""

import subprocess
import time
from pathlib import Path

import numpy as np
from scipy import optimize
from threadpoolctl import threadpool_limits

import cycloid

ROOT = Path(__file__).resolve().parents[1]


def own_time(minimize, n, bounds):
    """The least time per iteration, outside the function, over a second of runs on Rosenbrock's function."""
    inside = 0.0

    def fun(x):
        nonlocal inside
        start = time.perf_counter()
        valley, rest = x[1:] - x[:-1] ** 2, 1 - x[:-1]
        gradient = np.append(-400 * x[:-1] * valley - 2 * rest, 0.0)
        gradient[1:] += 200 * valley
        value = 100 * valley @ valley + rest @ rest
        inside += time.perf_counter() - start
        return value, gradient

    x0, least, began = np.resize([-1.2, 1.0], n), np.inf, time.perf_counter()
    while time.perf_counter() - began < 1:
        inside, start = 0.0, time.perf_counter()
        result = minimize(fun, x0, jac=True, bounds=bounds, options={"maxiter": 200 if n <= 1000 else 50})
        least = min(least, (time.perf_counter() - start - inside) / result.nit)
    return least


def lbfgsb(*arguments, **keywords):
    return optimize.minimize(*arguments, method="L-BFGS-B", **keywords)


def print_own_times():
    print("| n | Bounds | `auto`, µs | L-BFGS-B, µs | Ratio |\n|---|---|---|---|---|")
    for n in (2, 100, 100_000):
        for bounds in (None, optimize.Bounds(-2.0, np.resize([2.0, 2.0, 0.8], n))):
            with threadpool_limits(1):
                # Taking turns exposes both to the same spells of a busy machine.
                turns = [[own_time(minimize, n, bounds) for minimize in (cycloid.minimize, lbfgsb)] for _ in range(5)]
            ours, theirs = 1e6 * np.min(turns, axis=0)
            print(f"| {n:,} | {'yes' if bounds else 'no'} | {ours:,.1f} | {theirs:,.1f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    print_own_times()
    print(flush=True)
    manifest = ROOT / "benches" / "argmin" / "Cargo.toml"
    places = ["--manifest-path", manifest, "--target-dir", ROOT / "target"]
    subprocess.run(["cargo", "run", "-qr", "--example", "against-argmin", *places], check=True)
