"""Least squares beside SciPy: NIST's regressions, a small fit, a million points and a sparse problem."""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import scipy.optimize
import scipy.sparse
from nist_cases import Regression
from timing import timed

import cycloid

NIST = Path(__file__).resolve().parents[2] / "shared" / "data" / "nist"
COMMAND = Path(sys.executable).with_name("cycloid")
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 10_000}
SOLVERS = {
    "cycloid": cycloid.least_squares,
    "trf": scipy.optimize.least_squares,
    "trf, tolerances 1e-15": lambda *arguments: scipy.optimize.least_squares(*arguments, **TIGHT),
}


def nist_run(solver, case, start, exact):
    """Whether it is solved, has 6 and 4 digits, and its calls of the residuals and of the Jacobian together."""
    calls = []
    residuals, jacobian = (lambda b, f=f: (calls.append(0), f(b))[1] for f in (case.residuals, case.jacobian))
    found = solver(residuals, start, jacobian if exact else "2-point")
    errors = np.sqrt(np.sum(np.linalg.pinv(found.jac * case.values) ** 2, axis=1)) * abs(case.values)
    errors *= np.sqrt(2 * found.cost / (found.fun.size - start.size))
    is_precise = np.allclose(found.x, case.values, rtol=1e-6, atol=0)
    has_errors = case.name == "Lanczos1" or np.allclose(errors, case.errors, rtol=1e-4, atol=0)
    return case.is_solved(2 * found.cost), is_precise, has_errors, len(calls)


def nist():
    cases, rng = [Regression(path) for path in sorted(NIST.glob("*.dat"))], np.random.default_rng(0)
    given = [(case, start) for case in cases for start in case.starts]
    moved = [(case, start * rng.uniform(0.9, 1.1, start.size)) for case, start in given]
    print("| Starts | Jacobian | Solver | Solved | Parameters to 6 digits | Errors to 4 | Calls |\n" + "|---" * 7 + "|")
    for label, starts in [("NIST's", given), ("moved", moved)]:
        for exact in (True, False):
            for name, solver in SOLVERS.items():
                *counts, calls = np.transpose([nist_run(solver, case, start, exact) for case, start in starts])
                cells = [label, "exact" if exact else "differences", name, *map(sum, counts)]
                print("|", " | ".join(map(str, cells)), f"| {np.exp(np.log(calls).mean()):.1f} |")


def search():
    """`curve` on NIST's formulas, with no start."""
    missed, cases = [], [Regression(path) for path in sorted(NIST.glob("*.dat"))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "points.csv"
        for case in cases:
            rows, names = np.column_stack(list(case.columns.values())), ",".join(case.columns)
            np.savetxt(path, rows, fmt="%.17g", delimiter=",", header=names, comments="")
            line = [COMMAND, "curve", f"{case.target} ~ {case.text}", path, "--json"]
            fit = json.loads(subprocess.run(line, check=False, capture_output=True).stdout)
            missed += [] if fit["success"] and case.is_solved(fit["rss"]) else [case.name]
    print(
        f"\nWithout a start, `curve` reaches the certified sum in {len(cases) - len(missed)} of {len(cases)}", *missed
    )


def decay(t, a, b, c):
    return a * np.exp(-b * t) + c


def peak(t, height, centre, width, floor):
    return height * np.exp(-0.5 * ((t - centre) / width) ** 2) + floor


def row(task, ours, theirs):
    print(f"| {task} | {ours:.3g} | {theirs:.3g} | {ours / theirs:.2f} |")


def small():
    rng, t = np.random.default_rng(1), np.linspace(0, 4, 50)
    for f, truth, start in [(decay, (2.5, 1.3, 0.5), None), (peak, (3, 2.2, 0.4, 1), (2, 2, 0.5, 0.8))]:
        y, times = f(t, *truth) + 0.1 * rng.normal(size=t.size), {cycloid.curve_fit: [], scipy.optimize.curve_fit: []}
        for _ in range(500):
            for fit, seconds in times.items():
                began = time.perf_counter()
                fit(f, t, y, start)
                seconds.append(time.perf_counter() - began)
        row(f"`curve_fit`, a {f.__name__} on 50 points", *map(np.median, times.values()))


def large():
    """Three peaks on a floor. The command's time includes reading the file, and SciPy's does not."""

    def peaks(t, *p):
        return sum(p[k] * np.exp(-(((t - p[k + 1]) / p[k + 2]) ** 2)) for k in (0, 3, 6)) + p[9]

    names = [f"{letter}{k}" for k in (1, 2, 3) for letter in "amw"] + ["c"]
    truth, start = [5, 2, 0.5, 3, 5, 0.8, 4, 7.5, 0.6, 1], [4, 2.2, 0.7, 4, 4.8, 1, 3, 7.3, 0.8, 0.5]
    t = np.linspace(0, 10, 10**6)
    y = peaks(t, *truth) + 0.2 * np.random.default_rng(2).normal(size=t.size)
    formula = "y ~ " + " + ".join(f"a{k}*exp(-((t - m{k})/w{k})^2)" for k in (1, 2, 3)) + " + c"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "peaks.csv"
        path.write_text("t,y\n" + "".join(map("{:.8f},{:.6f}\n".format, t.tolist(), y.tolist())), encoding="ascii")
        line = [COMMAND, "curve", formula, path, "--threads", "1", "--start"]
        line.append(",".join(map("{}={}".format, names, start)))
        ours, _ = timed(lambda: subprocess.run(line, check=True, capture_output=True), time.perf_counter)
    theirs, _ = timed(lambda: scipy.optimize.curve_fit(peaks, t, y, start), time.perf_counter)
    row("`curve`, a million points and ten parameters", ours, theirs)


def broyden(x):
    padded = np.pad(x, 1)
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


def sparse(n=100_000):
    band = scipy.sparse.diags([1.0, 1.0, 1.0], [-1, 0, 1], shape=(n, n), format="csr")
    noisy = np.sin(np.linspace(0, 300, n)) + 0.1 * np.random.default_rng(3).normal(size=n)
    smoothing = scipy.sparse.vstack([scipy.sparse.eye(n), band[1:-1]])
    for task, f, start, pattern in [
        ("Broyden's tridiagonal equations", broyden, -np.ones(n), band),
        (
            "a smooth curve through sinh",
            lambda x: np.r_[np.sinh(x) - noisy, 30 * np.diff(x, 2)],
            np.zeros(n),
            smoothing,
        ),
    ]:
        (ours, found), (theirs, peer) = (
            timed(lambda solve=solve, f=f, x=start, pattern=pattern: solve(f, x, jac_sparsity=pattern))
            for solve in (cycloid.least_squares, scipy.optimize.least_squares)
        )
        assert found.success
        assert found.cost <= peer.cost * (1 + 1e-9) + 1e-20
        row(f"`least_squares`, {task}, {n:,} variables", ours, theirs)


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)
    chosen = sys.argv[1:] or ["nist", "search", "small", "large", "sparse"]
    for part in (nist, search):
        if part.__name__ in chosen:
            part() if NIST.is_dir() else print("NIST's regressions are skipped: they need ../shared")
    print("\n| Task | cycloid, s | SciPy, s | Ratio |\n|---|---|---|---|")
    for part in (small, large, sparse):
        if part.__name__ in chosen:
            part()
