"""Regressions against the fastest solver of scikit-learn, glum and skglm, all on one thread.

    python benches/regression.py [real] [tall] [other] [wide] [text] [growth] [saga] [targets]

Each peer gets the loosest tolerance, in steps of ten, at which it comes within 1e-8·max(1, |f*|) of the optimum.
Ours runs at its defaults, so it also proves that accuracy, and its time includes building the model.
"""

import multiprocessing
import os
import sys
import time
import warnings
from functools import partial

os.environ["OMP_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"

import numpy as np
import regression_data as cases
import regression_peers as peers
from sklearn.linear_model import LogisticRegression, Ridge
from timing import timed

import cycloid.sklearn

ACCURACY = 1e-8
# A peer is given up once one run takes this many times our time, or 20 s, or longer than the best peer so far.
PATIENCE = 60


def search(case, run, best, pipe):
    for tol in 10.0 ** np.arange(-2, -15, -1):
        pipe.send(None)
        if case.objective(*run(tol)) - best <= ACCURACY * max(1, abs(best)):
            pipe.send("found")
            return pipe.send(timed(lambda tol=tol: run(tol))[0])
    return pipe.send(np.inf)


def time_to_accuracy(case, run, best, limit):
    """In a process of its own, which is ended if a run passes the limit."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=search, args=(case, run, best, theirs))
    process.start()
    theirs.close()
    seconds = None
    while not isinstance(seconds, float):
        try:
            seconds = ours.recv() if ours.poll(None if seconds else 1.5 * limit + 0.05) else np.inf
        except EOFError:
            seconds = np.inf
    process.kill()
    return seconds


def race(case):
    """Prints a row, and returns how many times faster we are."""
    own, result = timed(case.solve)
    assert result.success, result.message
    best, limit, winner = case.solve(tol=1e-13).fun, min(max(PATIENCE * own, 2), 20), None
    # skglm compiles on first use, which the forked processes then inherit.
    for _, run in peers.skglm_solvers(case._replace(X=case.X[:300, :20], y=case.y[:300])):
        run(1e-2)
    for name, run in peers.solvers(case):
        if (seconds := time_to_accuracy(case, run, best, limit)) < limit:
            limit, winner = seconds, name
    penalty = ", ".join(f"{name} {getattr(case, name):.2g}" for name in ("l1", "l2") if getattr(case, name))
    above = "" if winner else "> "
    cells = [
        case.name,
        case.kind,
        penalty or ("positive" if case.positive else "none"),
        f"{1e3 * own:.1f}",
        result.njev,
    ]
    cells += [winner or "none finished", f"{above}{1e3 * limit:.1f}", f"{above}{limit / own:.1f}"]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return limit / own if winner else np.nan


def compare(group):
    print("| Data | Loss | Penalty | cycloid, ms | Passes | Fastest peer | Its ms | Ratio |\n|" + "---|" * 8)
    ratios = np.array([race(case) for case in cases.GROUPS[group]()])
    print(f"\nGeometric mean where a peer finished: {np.exp(np.nanmean(np.log(ratios))):.1f}\n")


def growth():
    print("| Loss | Penalty | 100,000 rows, ms | 1,000,000 rows, ms | Ratio |\n|" + "---|" * 5)
    for pair in zip(*(cases.simulated("", cases.tall_table(rows), 1e-4) for rows in (10**5, 10**6)), strict=True):
        few, many = (timed(case.solve)[0] for case in pair)
        penalty = "l1" if pair[0].l1 else "l2"
        print(f"| {pair[0].kind} | {penalty} | {1e3 * few:.0f} | {1e3 * many:.0f} | {many / few:.1f} |")


def saga():
    """The columns have equal variances, so scaling them gains nothing, and the correlation has condition number 1e8."""
    rng, rows, columns = np.random.default_rng(0), 10_000, 64
    signs = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    X = (rng.normal(size=(rows, columns)) * np.geomspace(1, 1e-4, columns)) @ signs
    X /= X.std(axis=0) * np.sqrt(columns)
    z = X @ signs.T @ (rng.normal(size=columns) * np.geomspace(1, 1e2, columns))
    smoothness = (X**2).sum(axis=1).max() / 4
    case = cases.Case(
        "", "logistic", X, cases.targets("logistic", (2 * z / z.std())[:, None], rng), l2=smoothness / (100 * rows)
    )
    best = case.solve(tol=1e-14).fun
    trace = case.solve(method="stochastic").trace
    reached = np.argmax(trace.fun - best <= ACCURACY)
    print("| Method | Passes | Seconds |\n|---|---|---|")
    print(f"| `stochastic` | {trace.njev[reached]} | {trace.time[reached]:.2f} |")
    for passes in np.unique(np.geomspace(20, 5000, 40).astype(int)):
        start = time.perf_counter()
        fit = LogisticRegression(C=1 / (case.l2 * rows), solver="saga", tol=0, max_iter=passes, random_state=0).fit(
            X, case.y
        )
        if case.objective(fit.coef_[0], fit.intercept_) - best <= ACCURACY:
            return print(f"| SAGA | {passes} | {time.perf_counter() - start:.2f} |")
    return print("| SAGA | over 5000 | |")


def many_targets():
    rng = np.random.default_rng(0)
    print("| Data | Targets | cycloid, ms | scikit-learn, ms | Ratio |\n|" + "---|" * 5)
    for rows, columns in [(5000, 300), (300, 5000)]:
        X, y = rng.normal(size=(rows, columns)), rng.normal(size=(rows, 200))
        own, theirs = (timed(partial(kind(alpha=10.0).fit, X, y))[0] for kind in (cycloid.sklearn.Ridge, Ridge))
        print(f"| dense {rows:,} × {columns:,} | 200 | {1e3 * own:.0f} | {1e3 * theirs:.0f} | {theirs / own:.1f} |")


PARTS = {"growth": growth, "saga": saga, "targets": many_targets}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or [*cases.GROUPS, *PARTS]:
        print(f"## {part}\n")
        compare(part) if part in cases.GROUPS else PARTS[part]()
