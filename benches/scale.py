"""Logistic regression on a Dask cluster of two processes, beside dask-glm's solvers at the same accuracy."""

import time
import warnings

import dask.array as da
import numpy as np
from dask_glm import algorithms, families
from distributed import Client, LocalCluster, wait
from regression_data import Case, tall_table, targets

import cycloid
from cycloid import models

ROWS, COLUMNS, PARTITIONS = 1_000_000, 50, 8
LONGEST = 40


def main(client):
    X, z = tall_table(ROWS, COLUMNS)
    # dask-glm leaves the scaling to its user, and its Newton solver takes no penalty.
    case = Case("", "logistic", (X - X.mean(axis=0)) / X.std(axis=0), targets("logistic", z, np.random.default_rng(1)))
    best = case.solve(tol=1e-13).fun
    X, y = (da.from_array(array, chunks=(ROWS // PARTITIONS, -1)[: array.ndim]) for array in (case.X, 1.0 * case.y))
    X, with_ones, y = client.persist([X, da.hstack([X, da.ones_like(y)[:, None]]).rechunk({1: -1}), y])
    wait([X, with_ones, y])

    print("| Solver | Seconds | Error | Rounds or iterations |\n|---|---|---|---|")
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = cycloid.solve(models.Logistic(X, y))
        times.append(time.perf_counter() - start)
    print(f"| cycloid | {min(times):.2f} | {abs(result.fun - best):.0e} | {result.rounds} |")
    for name, budgets in {"newton": range(3, 12), "lbfgs": (10, 20, 30, 45, 70, 100), "admm": (2, 5, 10)}.items():
        for budget in budgets:
            keywords = {"newton": {"tol": 0}, "lbfgs": {"tol": 0, "lamduh": 0}, "admm": {"lamduh": 0}}[name]
            start = time.perf_counter()
            x = getattr(algorithms, name)(with_ones, y, max_iter=budget, family=families.Logistic, **keywords)
            seconds, error = time.perf_counter() - start, abs(case.objective(x[:-1], x[-1]) - best)
            if error <= 1e-8 or seconds > LONGEST:
                break
        print(f"| dask-glm {name} | {seconds:.2f} | {error:.0e} | {budget} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster, Client(cluster) as client:
        main(client)
