"""One value-and-gradient pass of logistic regression, beside the least that reading the data can cost."""

from timeit import timeit

import numpy as np
from regression_data import tall_table, targets, wide_table
from sklearn._loss import HalfBinomialLoss
from sklearn.linear_model._linear_loss import LinearModelLoss
from threadpoolctl import threadpool_limits

from cycloid import models


def milliseconds(*runs):
    """The median time of each. They take turns, since the speed of shared memory changes from second to second."""
    return 1e3 * np.median([[timeit(run, number=1) for run in runs] for _ in range(100)], axis=0)


def row(name, X, z, plain):
    y = 1.0 * targets("logistic", z, np.random.default_rng(0))
    model, x, peer = models.Logistic(X, y), np.full(X.shape[1] + 1, 1e-3), LinearModelLoss(HalfBinomialLoss(), True)
    twin = models.Logistic(X, y)  # each model keeps one pool of threads
    x_stored, y_stored = x.astype(X.dtype), y.astype(X.dtype)
    one, two, floor, theirs = milliseconds(
        lambda: model.value_and_grad(x, threads=1),
        lambda: twin.value_and_grad(x, threads=2),
        lambda: plain(X, x[:-1], y),
        lambda: peer.loss_gradient(x_stored, X, y_stored),
    )
    print(f"| {name} |", *(f"{cell:.2f} |" for cell in (one, one / two, floor, one / floor, theirs, theirs / one)))


if __name__ == "__main__":
    print("| Data | cycloid, ms | Gain of 2 threads | Plain, ms | cycloid ÷ plain | scikit-learn, ms | ÷ cycloid |")
    print("|---" * 7 + "|")
    with threadpool_limits(1):
        dense, z = tall_table()
        for name, X in {
            "C order": dense,
            "Fortran order": np.asfortranarray(dense),
            "float32": np.float32(dense),
        }.items():
            row(f"200,000 × 100, {name}", X, z, lambda X, *_: X.sum())
        sparse, z = wide_table()
        for name, X in {"CSR": sparse, "CSC": sparse.tocsc()}.items():
            row(f"50,000 × 100,000, {name}", X, z, lambda X, w, r: (X @ w, X.T @ r))
