"""`cycloid fit` and `predict` against published optima, statsmodels, scikit-learn and other programs' files."""

import datetime
import decimal
import gzip
import json

import numpy as np
import pytest

import cycloid
from cycloid import models

pd = pytest.importorskip("pandas")

LOSSES = ("linear", "logistic", "softmax", "poisson")


@pytest.fixture
def fit(command, tmp_path):
    return lambda *line, **keywords: json.loads(command("fit", *line, "--json", cwd=tmp_path, **keywords).stdout)


@pytest.fixture(scope="module")
def trial():
    """A table with a target for each loss, numbers in unlike units, and a text column."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 3)) * [1, 1e3, 1e-2], columns=["dose", "income", "trace"])
    table["site"] = rng.choice(["north", "south", "west"], 300)
    signal = 0.8 * table.dose + 3e-4 * table.income + 0.5 * (table.site == "west")
    targets = {
        "linear": signal + rng.normal(size=300),
        "logistic": (signal + rng.logistic(size=300) > 0).astype(int),
        "softmax": np.digitize(signal + rng.logistic(size=300), [-0.7, 0.9]),
        "poisson": rng.poisson(np.exp(signal)),
    }
    return lambda loss: table.assign(y=targets[loss])


@pytest.mark.parametrize("entry", range(22))
def test_the_reference_optima_are_reached_and_the_gap_covers_the_error(fit, shared, reference, entry):
    problem = [problem for problem in reference("optima")["problems"] if problem["model"] in LOSSES][entry]
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in problem["options"].items()]
    if "target" in problem["input"]:
        flags += ["--target", problem["input"]["target"]]
    if "offset" in problem["input"]:
        flags += ["--exposure", "exposure"]
    result = fit(problem["model"], shared / "data" / problem["file"], *flags)
    error, scale = result["fun"] - problem["fun"], max(1, abs(problem["fun"]))
    assert abs(error) <= 1e-8 * scale
    assert result["gap"] >= error - 1e-14 * scale
    if "nonzeros" in problem:
        assert np.count_nonzero(result["coef"]) == problem["nonzeros"]


@pytest.mark.parametrize("loss", ["linear", "logistic", "poisson"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_inference_equals_that_of_statsmodels(fit, trial, tmp_path, loss, is_weighted):
    sm = pytest.importorskip("statsmodels.api")
    rng = np.random.default_rng(1)
    table = trial(loss).assign(w=rng.integers(1, 4, 300) if is_weighted else 1, shift=rng.normal(size=300) / 4)
    table.to_csv(tmp_path / "d.csv", index=False)
    family = {"linear": sm.families.Gaussian, "logistic": sm.families.Binomial, "poisson": sm.families.Poisson}[loss]
    formula = "y ~ site + dose + income + trace"
    peer = sm.GLM.from_formula(formula, table, family=family(), offset=table["shift"], freq_weights=table.w)
    peer = peer.fit(use_t=loss == "linear")
    ours = fit(loss, "d.csv", "--target", "y", "--offset", "shift", "--weights", "w")
    assert ours["features"] == ["dose", "income", "trace", "site=south", "site=west"]
    names = ["dose", "income", "trace", "site[T.south]", "site[T.west]", "Intercept"]
    np.testing.assert_allclose([*ours["coef"], ours["intercept"]], peer.params[names], rtol=1e-5)
    errors = [*ours["standard_errors"], ours["intercept_standard_error"]]
    np.testing.assert_allclose(errors, peer.bse[names], rtol=1e-5)
    np.testing.assert_allclose([*ours["p_values"], ours["intercept_p_value"]], peer.pvalues[names], rtol=1e-2)
    assert (ours["deviance"], ours["dispersion"]) == pytest.approx((peer.deviance, peer.scale))
    assert ours["residual_degrees"] == peer.df_resid


def test_the_path_is_the_lasso_path(fit, trial, tmp_path):
    linear_model = pytest.importorskip("sklearn.linear_model")
    table = trial("linear").drop(columns="site")
    table.to_csv(tmp_path / "d.csv", index=False)
    result = fit("linear", "d.csv", "--target", "y", "--path", "--no-standardize", "--path-length", 8)
    path = result["path"]
    assert (len(path), path[0]["nonzeros"], result["l1"]) == (8, 0, path[-1]["l1"])
    assert path[1]["nonzeros"] > 0
    for point in path:
        peer = linear_model.Lasso(alpha=point["l1"], tol=1e-13).fit(table.drop(columns="y"), table.y)
        np.testing.assert_allclose(point["coef"], peer.coef_, rtol=1e-4, atol=1e-9)


def test_leaving_one_out_gives_the_held_out_loss_of_ridge_regression(fit, trial, tmp_path):
    table = trial("linear").drop(columns="site").head(20)
    table.to_csv(tmp_path / "d.csv", index=False)
    result = fit(
        "linear",
        "d.csv",
        "--target",
        "y",
        "--l2",
        1,
        "--no-standardize",
        "--cv",
        20,
        "--path-length",
        6,
        "--tol",
        1e-13,
    )
    x, y = table.drop(columns="y").assign(one=1.0).to_numpy(), table.y.to_numpy()

    def held_out(l2):
        hat = x @ np.linalg.solve(x.T @ x + 19 * l2 * np.diag([1, 1, 1, 0]), x.T)
        return np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2)

    expected = [held_out(point["l2"]) for point in result["path"]]
    np.testing.assert_allclose(result["cv"]["mean"], expected, rtol=1e-5)
    assert (result["l1"], result["l2"]) == (0, result["path"][np.argmin(expected)]["l2"])


@pytest.mark.parametrize("loss", LOSSES)
def test_a_saved_model_predicts_what_its_coefficients_say(command, fit, trial, tmp_path, loss):
    table = trial(loss)
    table.to_csv(tmp_path / "d.csv", index=False)
    result = fit(loss, "d.csv", "--target", "y", "--cv", 3, "--path-length", 8, "--out", "m.json", "--report", "r.html")
    assert "Cross-validation" in (tmp_path / "r.html").read_text(encoding="utf-8")
    table.iloc[:, ::-1].drop(columns="y").rename(columns=str.upper).to_csv(tmp_path / "new.csv", sep=";", decimal=",")
    command("predict", "m.json", "new.csv", "--out", "p.csv", cwd=tmp_path)
    features = pd.get_dummies(table, prefix_sep="=")[result["features"]].to_numpy(float)
    z = features @ np.transpose(result["coef"]) + result["intercept"]
    predictions = pd.read_csv(tmp_path / "p.csv")
    if loss in ("linear", "poisson"):
        np.testing.assert_allclose(predictions.prediction, z if loss == "linear" else np.exp(z), rtol=1e-10)
    else:
        odds = np.exp(z if loss == "softmax" else np.c_[0 * z, z])
        np.testing.assert_allclose(predictions.filter(like="probability_"), odds / odds.sum(1)[:, None], rtol=1e-10)
        assert (predictions.prediction == odds.argmax(axis=1)).all()


SAVERS = {
    "index": lambda table, path: table.to_csv(path),
    "european": lambda table, path: table.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig", index=False),
    "utf-16": lambda table, path: table.to_csv(path, sep="\t", encoding="utf-16", lineterminator="\r\n"),
    "gzip": lambda table, path: path.write_bytes(gzip.compress(table.to_csv(index=False, quoting=1).encode())),
    "snappy": lambda table, path: table.to_parquet(path, row_group_size=128),
    "zstd": lambda table, path: table.set_axis(table.index[::-1].to_numpy()).to_parquet(path, compression="zstd"),
    "lz4": lambda table, path: table.astype({"site": "category", "y": "UInt8"}).to_parquet(path, compression="lz4"),
    "gzip-pages": lambda table, path: table.to_parquet(path, compression="gzip", data_page_version="2.0"),
}


@pytest.mark.parametrize("way", SAVERS)
def test_each_way_of_saving_a_table_gives_the_same_fit(fit, trial, tmp_path, way):
    pytest.importorskip("pyarrow")
    trial("poisson").to_csv(tmp_path / "clean.csv", index=False)
    SAVERS[way](trial("poisson"), tmp_path / "saved")
    clean, saved = (fit("poisson", name, "--target", "y") for name in ("clean.csv", "saved"))
    assert (saved["features"], saved["x"]) == (clean["features"], clean["x"])


def test_parquet_types_and_faults(command, fit, tmp_path):
    pytest.importorskip("pyarrow")
    table = pd.DataFrame({"y": [1.5, 4, 5.5, 10], "flag": [False, True, False, True]})
    table["price"] = [decimal.Decimal(text) for text in ("0.25", "1.00", "2.25", "4.00")]
    table["day"] = [datetime.date(2024, 1, day) for day in (1, 2, 3, 4)]
    table["tags"] = [[1], [], [2, 3], [4]]
    table["spotty"] = pd.array([1, 2, None, 4], dtype="Int64")
    table.to_parquet(tmp_path / "d.parquet")
    line = ("linear", "d.parquet", "--target", "y")
    np.testing.assert_allclose(fit(*line, "--drop", "day,spotty,tags")["x"], [1, 2, 1], rtol=1e-6)
    for dropped, fault in [("day,tags", "row 3, column 'spotty'"), ("spotty,tags", "date"), ("day,spotty", "'tags'")]:
        assert fault in command("fit", *line, "--drop", dropped, status=2, cwd=tmp_path).stderr

    table[["y", "flag", "price"]].to_parquet(tmp_path / "d.parquet", compression=None, store_schema=False)
    sound, rng = (tmp_path / "d.parquet").read_bytes(), np.random.default_rng(0)
    for _ in range(150):
        damaged = np.frombuffer(sound, np.uint8).copy()
        damaged[rng.integers(len(sound), size=2)] = rng.integers(256, size=2)
        damaged.tofile(tmp_path / "d.parquet")
        done = command("fit", *line, status=None, cwd=tmp_path)
        assert done.returncode in (0, 1, 2), done.stderr
        assert "panicked" not in done.stderr


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f8", ">f8", "<f4", "<i8", "<i2", "u1", "?"])
def test_npy_arrays_of_any_type_and_order(command, fit, tmp_path, dtype, order):
    x = np.random.default_rng(0).integers(0, 4, (40, 3)).astype(dtype, order=order)
    y = x @ [1.0, -2, 3] + 4
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    np.testing.assert_allclose(fit("linear", "x.npy", "--target", "y.npy", "--out", "m.json")["x"], [1, -2, 3, 4], 1e-6)
    predicted = json.loads(command("predict", "m.json", "x.npy", "--json", cwd=tmp_path).stdout)["predictions"]
    np.testing.assert_allclose(predicted, y, atol=1e-5)


def test_faults_in_npy_arrays_are_named(command, tmp_path):
    x = np.arange(12.0).reshape(4, 3) ** 2
    np.save(tmp_path / "y.npy", x[:, 0])
    for array, fault in [
        (np.asfortranarray(np.where(x == 49, np.nan, x)), "row 3, column 2"),
        (x[:3], "needs 3 rows"),
        (x.reshape(4, 3, 1), "shape"),
        (x.astype(complex), "float64"),
        (x.astype(object), "x.npy"),
    ]:
        np.save(tmp_path / "x.npy", array)
        assert fault in command("fit", "linear", "x.npy", "--target", "y.npy", status=2, cwd=tmp_path).stderr


def test_threads_and_pipes_do_not_change_the_answer(fit, root):
    header, rows = (root / "examples/visits.csv").read_text().split("\n", 1)
    runs = [fit("poisson", "-", "--target", "mdvis", "--threads", n, input=f"{header}\n{rows * 30}") for n in (1, 3)]
    assert runs[0]["x"] == runs[1]["x"]
    assert runs[0]["fun"] == pytest.approx(fit("poisson", root / "examples/visits.csv", "--target", "mdvis")["fun"])


def test_the_command_and_python_give_one_table_of_statistics(command, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=80), "shop": rng.choice(list("abcde"), 80), "n": rng.integers(5, 9, 80)})
    table["y"] = rng.binomial(table.n, 0.4)
    table.to_csv(path := tmp_path / "sales.csv", index=False)
    for flags, model in [
        ("logistic --trials n", models.Logistic(table[["x"]], table.y, trials=table.n)),
        ("tweedie --power 1.2 --exposure n", models.Tweedie(table[["x"]], table.y, power=1.2, exposure=table.n)),
        ("negative-binomial --drop n", models.NegativeBinomial(table[["x"]], table.y)),
    ]:
        name, *rest = flags.split()
        line = ["fit", name, path, "--target", "y", "--cluster", "shop", "--exp", "--level", 0.9, *rest]
        fit = json.loads(command(*line, "--json").stdout)
        right = model.inference(cycloid.solve(model), cluster=table.shop, level=0.9)
        assert np.allclose([*fit["intervals"], fit["intercept_interval"]], right.intervals, rtol=1e-5)
        assert fit["errors"] == "cluster"
        assert fit["aic"] == pytest.approx(right.aic)
    assert "clustered in 5 groups" in command(*line).stdout

    line = [
        "--target",
        "y",
        "--folds",
        "shop",
        "--cv-rule",
        "1se",
        "--unpenalised",
        "n",
        "--bounds",
        "n=:0.1",
        "--json",
    ]
    fit = json.loads(command("fit", "linear", path, *line).stdout)
    model = models.Linear(table[["x", "n"]], table.y, unpenalised="n", bounds={"n": (None, 0.1)})
    traced = cycloid.path(model, cv=table.shop, cv_rule="1se")
    assert fit["cv"]["best"] == traced.best
    assert np.allclose(fit["coef"], traced.coef[traced.best], atol=1e-4)


def test_softmax_shows_the_errors_that_it_speaks_of(command, fit, trial, tmp_path):
    trial("softmax").to_csv(tmp_path / "trial.csv", index=False)
    line = ("softmax", "trial.csv", "--formula", "site ~ dose + income")
    rows = command("fit", *line, cwd=tmp_path).stdout.split("\nstandard error")[1].splitlines()[1:4]
    found = fit(*line)
    expected = [found["intercept_standard_error"], *np.transpose(found["standard_errors"])]
    np.testing.assert_allclose([[float(cell) for cell in row.split()[1:]] for row in rows], expected, rtol=6e-3)
