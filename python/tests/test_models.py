"""The regression models take data as Python users hold it."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp, softmax

import cycloid
from cycloid.models import Linear, Logistic, Poisson, Softmax

rng = np.random.default_rng(0)
# Small whole numbers are the same in every type.
X = rng.integers(-4, 5, size=(300, 4)).astype(float) * (rng.random((300, 4)) < 0.7)
MARGIN = X @ [0.3, -0.2, 0.1, 0.0]
WEIGHTS, OFFSET = rng.random(300), rng.normal(size=300) / 4
TARGETS = {
    Linear: MARGIN + rng.normal(size=300),
    Logistic: (rng.logistic(size=300) < MARGIN).astype(int),
    Softmax: np.digitize(MARGIN + rng.logistic(size=300), [-1, 1]),
    Poisson: rng.poisson(np.exp(MARGIN)),
}
LOSSES = {
    Linear: lambda z, y: (y - z) ** 2 / 2,
    Logistic: lambda z, y: np.logaddexp(0, z) - y * z,
    Softmax: lambda z, y: logsumexp(z, axis=1) - z[np.arange(len(y)), y],
    Poisson: lambda z, y: np.exp(z) - y * z,
}
MEANS = {Linear: lambda z: z, Logistic: expit, Softmax: lambda z: softmax(z, axis=1), Poisson: np.exp}
Y = TARGETS[Logistic]
FRAME = pd.DataFrame({"size": X[:, 0], "colour": np.array(["red", "blue", "green"])[np.arange(300) % 3]})


def fit(*arguments, kind=Logistic, **keywords):
    return cycloid.solve(kind(*arguments, **keywords), tol=1e-12)


@pytest.mark.parametrize("kind", TARGETS)
def test_the_objective_is_the_stated_one(kind):
    offset = np.outer(OFFSET, [1, 0, -1]) if kind is Softmax else OFFSET
    model = kind(X, TARGETS[kind], l1=0.01, l2=0.1, weights=WEIGHTS, offset=offset)
    result = cycloid.solve(model)
    z = X @ result.coef.T + result.intercept + offset
    smooth = np.average(LOSSES[kind](z, TARGETS[kind]), weights=WEIGHTS) + 0.05 * np.sum(result.coef**2)
    assert result.success
    assert result.model == kind.__name__.lower()
    assert result.fun == pytest.approx(smooth + 0.01 * np.abs(result.coef).sum(), abs=1e-13)
    assert 0 <= result.gap < 1e-8
    assert_array_equal(result.x, np.append(result.coef, result.intercept))
    assert_allclose(model.predict(result), MEANS[kind](z))
    assert_allclose(model.predict(result, X[:5], offset=offset[:5]), MEANS[kind](z[:5]))

    value, grad = model.value_and_grad(result.x)
    steps = 1e-6 * np.eye(result.x.size)
    differences = [
        (model.value_and_grad(result.x + h)[0] - model.value_and_grad(result.x - h)[0]) / 2e-6 for h in steps
    ]
    assert value == pytest.approx(smooth, abs=1e-13)
    assert_allclose(grad, differences, atol=1e-8)


def with_wide_indices(X):
    sparse = scipy.sparse.csr_array(X)
    sparse.indices, sparse.indptr = sparse.indices.astype(np.int64), sparse.indptr.astype(np.int64)
    return sparse


def with_duplicates(X):
    half = scipy.sparse.csr_array(X / 2)
    return scipy.sparse.csr_array((np.repeat(half.data, 2), np.repeat(half.indices, 2), 2 * half.indptr), X.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "single": lambda X: X.astype(np.float32),
    "integer": lambda X: X.astype(np.int8),
    "big-endian": lambda X: X.astype(">f8"),
    "object": lambda X: X.astype(object),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "list": np.ndarray.tolist,
    "csr": scipy.sparse.csr_matrix,
    "csc": lambda X: scipy.sparse.csc_array(X, dtype=np.float32),
    "coo": lambda X: scipy.sparse.coo_array(X, dtype=int),
    "wide indices": with_wide_indices,
    "duplicates": with_duplicates,
    "frame": pd.DataFrame,
    "mixed frame": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "float32", 2: object, 3: "int8"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_matrix_gives_the_same_fit(form):
    assert_allclose(fit(FORMS[form](X), Y, l2=0.01).x, fit(X, Y, l2=0.01).x, atol=1e-6)


@pytest.mark.parametrize("form", ["fortran", "single", "csr", "csc", "wide indices", "frame", "mapped"])
def test_data_is_borrowed(form, tmp_path):
    data = np.tile(X, (20, 25))
    np.save(tmp_path / "X.npy", data)
    given = np.load(tmp_path / "X.npy", mmap_mode="r") if form == "mapped" else FORMS[form](data)
    y = np.tile(Y, 20)
    tracemalloc.start()
    try:
        Logistic(given, y, l2=1.0)
        assert tracemalloc.get_traced_memory()[1] < data.nbytes / 10
    finally:
        tracemalloc.stop()


def test_a_model_outlives_its_arrays_and_can_be_pickled():
    model = Logistic(X.copy(), Y.copy(), l2=0.01)
    np.full_like(X, np.nan)
    assert_array_equal(cycloid.solve(pickle.loads(pickle.dumps(model))).x, cycloid.solve(model).x)


@pytest.mark.parametrize("classes", [(-1, 1), (False, True), (0.5, 2.5), ("no", "yes"), ("9", "10")])
@pytest.mark.parametrize("holder", [np.array, list, pd.Series, pd.Categorical, pd.DataFrame])
def test_the_label_that_sorts_last_is_positive(classes, holder):
    result = fit(X, holder([classes[y] for y in Y]))
    assert tuple(result.classes) == classes
    assert_allclose(result.coef, fit(X, Y).coef)


@pytest.mark.parametrize(("l2", "levels"), [(0, ["green", "red"]), (0.1, ["blue", "green", "red"])])
def test_text_columns_become_indicators(l2, levels):
    result = fit(FRAME, Y, l2=l2)
    assert result.features == ["size", *(f"colour={level}" for level in levels)]
    by_hand = np.column_stack([X[:, 0], *(FRAME.colour == level for level in levels)])
    assert_allclose(result.x, fit(by_hand, Y, l2=l2).x, atol=1e-6)


def test_many_levels_are_stored_sparse():
    frame = pd.DataFrame({"id": pd.Categorical(np.arange(100_000) // 2)})
    result = fit(frame, np.arange(100_000) // 2 % 2, kind=Linear, l2=2e-5, intercept=False)
    assert_allclose(result.coef[:4], [0, 0.5, 0, 0.5], atol=1e-4)


def test_a_row_of_weight_zero_is_absent():
    frame = pd.concat([FRAME, pd.DataFrame({"size": [1e9], "colour": ["amber"]})])
    result = fit(frame, [*Y, 2], weights=[1] * 300 + [0])
    assert_allclose(result.x, fit(FRAME, Y).x, atol=1e-6)


def test_predict_matches_columns_by_name():
    model = Logistic(FRAME, Y)
    result = cycloid.solve(model)
    assert_allclose(
        model.predict(result, FRAME.assign(note="")[["note", "colour", "size"]][:2]), model.predict(result)[:2]
    )
    with pytest.raises(ValueError, match=r"'colour'.*'pink'"):
        model.predict(result, FRAME.assign(colour="pink"))
    with pytest.raises(ValueError, match="no column 'size'"):
        model.predict(result, FRAME[["colour"]])


def test_a_warm_start_saves_work():
    model = Poisson(X, TARGETS[Poisson], l1=0.01)
    cold = cycloid.solve(model, tol=1e-13)
    assert cycloid.solve(model, cold.x).njev < cold.njev


def changed(data, place, value):
    data = data.astype(object) if isinstance(value, str) or value is None else data.astype(float)
    (data.iloc if isinstance(data, pd.DataFrame) else data)[place] = value
    return data


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"X": changed(X, (7, 2), np.nan)}, "row 7.*column 2"),
        ({"X": np.ma.masked_array(X, changed(0 * X, (7, 2), 1))}, "row 7.*column 2"),
        ({"X": scipy.sparse.csc_array(changed(X, (7, 2), np.inf))}, "row 7.*column 2"),
        ({"X": changed(FRAME, (7, 0), None)}, "row 7.*size"),
        ({"X": changed(FRAME, (7, 1), None)}, "row 7.*colour.*empty"),
        ({"X": changed(FRAME, (7, 0), "n/a")}, "'size'.*mixes numbers.*'n/a'"),
        ({"X": FRAME[["size", "size"]]}, "two columns"),
        ({"X": X[:, 0]}, "two dimensions"),
        ({"X": X[:0], "y": []}, "rows"),
        ({"y": Y[:-1]}, "299"),
        ({"y": X}, "y must"),
        ({"y": np.ones(300)}, "class"),
        ({"y": TARGETS[Softmax]}, "softmax"),
        ({"y": changed(Y, 7, np.nan)}, "row 7"),
        ({"y": changed(Y, 7, None)}, "row 7"),
        ({"weights": -WEIGHTS}, "weight"),
        ({"weights": WEIGHTS[:5]}, "weight"),
        ({"offset": OFFSET[:5]}, "offset"),
        ({"l2": -1}, "l2"),
    ],
)
def test_bad_data_names_its_place(keywords, words):
    with pytest.raises(ValueError, match=words):
        Logistic(**{"X": X, "y": Y, **keywords})


def test_bad_calls():
    with pytest.raises(ValueError, match=r"x0 has the shape \(4,\), but \(5,\)"):
        cycloid.solve(Logistic(X, Y), np.zeros(4))
    with pytest.raises(TypeError, match="minimize"):
        cycloid.solve(np.sum)
    with pytest.raises(TypeError, match="solve"):
        cycloid.minimize(Logistic(X, Y), np.zeros(5))
    with pytest.raises(TypeError, match="'day'"):
        Logistic(FRAME.assign(day=pd.Timestamp(0)), Y)
