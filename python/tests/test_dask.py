"""Models and estimators on Dask collections, on a cluster of two worker processes."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from regression_cases import KINDS, simulated

import cycloid
import cycloid.sklearn
from cycloid import models


@pytest.fixture(scope="module")
def client():
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster, Client(cluster) as client:
        yield client


def spread(array, rows=1500):
    return da.from_array(array, chunks=(rows, *array.shape[1:]))


@pytest.mark.parametrize("terms", [{}, {"l2": 1e-4}, {"l1": 1e-3, "positive": True}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_the_optimum_is_that_in_memory_after_few_rounds(client, kind, terms):
    X, y = simulated(kind, rows=5000, columns=8)
    weights = np.arange(len(y)) % 3 * (np.arange(len(y)) >= 1500)
    expected = cycloid.solve(KINDS[kind](X, y, weights=weights, **terms))
    model = KINDS[kind](spread(X), spread(y, 700), weights=weights, **terms)
    result = cycloid.solve(model)
    assert result.success
    assert result.fun == pytest.approx(expected.fun, abs=1e-9)
    assert result.rounds <= 25
    assert_allclose(model.predict(result).compute(), KINDS[kind](X, y).predict(result))


def test_a_stopped_worker_changes_nothing_and_the_client_holds_no_rows(client):
    rng = da.random.default_rng(0)
    X = rng.normal(size=(40_000, 10), chunks=(5000, 10))
    y = X.sum(axis=1) > rng.logistic(size=40_000, chunks=5000)
    expected = cycloid.solve(models.Logistic(X.compute(), y.compute(), l2=1e-5))
    model, stopped = models.Logistic(X, y, l2=1e-5), []

    def stop_a_worker(_x):
        if not stopped:
            stopped.append(max(client.has_what().items(), key=lambda held: len(held[1]))[0])
            client.restart_workers(stopped)

    result = cycloid.solve(model, callback=stop_a_worker)
    assert stopped[0] not in client.scheduler_info()["workers"]
    assert result.success
    assert result.fun == pytest.approx(expected.fun, abs=1e-9)
    assert not any(
        isinstance(task, np.ndarray) for blocks in model._observations.given.values() for task in blocks.tasks
    )


def test_a_frame_with_text_whose_levels_and_labels_differ_between_partitions(client):
    X, y = simulated("logistic", rows=900, columns=2)
    frame = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "town": np.repeat(list("xyz"), 300), "y": np.where(y, "up", "down")}
    )
    frame = frame.sort_values("y", ignore_index=True)
    expected = cycloid.solve(models.Logistic(frame.drop(columns="y"), frame.y))
    parts = dd.from_pandas(frame, npartitions=4)
    model = models.Logistic(parts.drop(columns="y"), parts.y)
    result = cycloid.solve(model)
    assert (result.features, list(result.classes)) == (expected.features, ["down", "up"])
    assert_allclose(result.x, expected.x, rtol=1e-6)
    assert np.isfinite(model.inference(result).coef_errors).all()


def test_sparse_blocks_and_a_path(client):
    X = scipy.sparse.random(2000, 30, density=0.2, format="csr", random_state=0)
    y = X @ np.arange(30.0)
    path = cycloid.path(models.Linear(da.from_array(X, chunks=(500, 30), asarray=False), y), length=3)
    assert_allclose(path.coef, cycloid.path(models.Linear(X, y), length=3).coef, atol=1e-8)


def test_a_mixture(client):
    likelihoods = np.random.default_rng(0).random((4000, 12)) ** 4
    result = cycloid.solve(models.Mixture(spread(likelihoods)))
    assert result.success
    assert result.fun == pytest.approx(cycloid.solve(models.Mixture(likelihoods)).fun, abs=1e-9)


def test_a_fault_names_its_partition(client):
    X, y = simulated("linear", rows=4000)
    X[1600, 2] = np.nan
    with pytest.raises(ValueError, match=r"partition 1: row 100 .* column 2"):
        models.Linear(spread(X), y)


@pytest.mark.parametrize(
    ("kind", "estimator"),
    [
        ("softmax", cycloid.sklearn.LogisticRegression(class_weight="balanced")),
        ("linear", cycloid.sklearn.Ridge()),
        ("linear", cycloid.sklearn.Lasso(0.01)),
        ("poisson", cycloid.sklearn.PoissonRegressor()),
    ],
)
def test_estimators(client, kind, estimator):
    X, y = simulated(kind, rows=3000)
    weights = 1 + np.arange(len(y)) % 2
    expected = estimator.fit(X, y, weights).predict(X)
    predicted = estimator.fit(spread(X), spread(y), spread(weights)).predict(spread(X))
    assert isinstance(predicted, da.Array)
    assert_allclose(predicted.compute(), expected, rtol=1e-6, atol=1e-8)
