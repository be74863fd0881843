"""One table gives one model, through every interface and in every form; and what is wrong with it is said once."""

import json
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cycloid
import cycloid.sklearn
from cycloid import models

pytestmark = pytest.mark.filterwarnings("ignore:left out", "ignore:no prediction")

FRAMES = {
    "pandas": lambda table: table,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dask": lambda table: dd.from_pandas(table, npartitions=3),
}
FILES = {
    "t.csv": lambda table, path: table.to_csv(path, index=False),
    "t.parquet": lambda table, path: table.to_parquet(path),
    "t.xlsx": lambda table, path: table.to_excel(path, index=False),
}
WORDS = ["north", "South", "São Paulo", "a,b", "Nat", "x y", "東", "o'clock", "west"]


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def answer(command, tmp_path):
    return lambda *line: json.loads(command(*line, "--json", cwd=tmp_path).stdout)


def solved(model, **keywords):
    result = cycloid.solve(model, **keywords)
    assert result.success, result.message
    return result


def named(result):
    return dict(zip(result.features, result.coef.round(6).tolist(), strict=True))


def random_table(rng, kind, rows=150):
    """Numbers, whole numbers, truth values and text, in any order, with a few gaps."""
    columns = {
        "dose": rng.uniform(1, 9, rows).round(3),
        "visits": rng.integers(0, 6, rows),
        "is new": rng.random(rows) < 0.5,
        "town": np.sort(rng.choice(rng.choice(WORDS, rng.integers(2, 6), replace=False), rows)),
        "kind": rng.choice(["u", "v"], rows),
    }
    table = pd.DataFrame({name: columns[name] for name in rng.permutation(list(columns)).tolist()})
    z = 0.1 * table.dose - 0.5 * (table.kind == "u") + 0.3 * rng.normal(size=rows)
    draws = {
        "linear": z,
        "poisson": rng.poisson(np.exp(z)),
        "logistic": np.where(z > rng.logistic(size=rows), "y", "n"),
    }
    table["y"] = draws[kind]
    for name in "dose", "town":
        table.loc[rng.integers(rows, size=4), name] = None
    return table


@pytest.mark.parametrize(
    ("seed", "kind", "terms", "has_path"),
    [
        (0, "linear", ".", False),
        (1, "logistic", ".", True),
        (2, "poisson", "kind * bs(dose, df=4) + town + C(visits, base=2)", False),
        (3, "linear", "0 + town:kind + log(dose):`is new`", True),
    ],
)
def test_every_door_and_form_gives_one_model(answer, tmp_path, seed, kind, terms, has_path):
    table = random_table(np.random.default_rng(seed), kind)
    choice = ["--target", "y"] if terms == "." else ["--formula", f"y ~ {terms}"]
    way = ["--path", "--path-length", 4] if has_path else []
    outcomes = {}
    for name, save in FILES.items():
        save(table, tmp_path / name)
        fit = answer("fit", kind, name, *choice, *way, "--missing", "drop", "--tol", 1e-13, "--out", "m.json")
        found = answer("predict", "m.json", name, "--missing", "drop")
        means = [row and row[1] for row in found["probabilities"]] if kind == "logistic" else found["predictions"]
        outcomes[name] = fit["features"], fit["dropped_rows"], fit["coef"], np.array(means, dtype=float)
    for name, convert in FRAMES.items():
        family, frame = getattr(models, kind.title()), convert(table)
        if terms == ".":
            model = family(frame, "y", missing="drop")
        else:
            model = family.from_formula(f"y ~ {terms}", frame, missing="drop")
        result = cycloid.path(model, length=4, tol=1e-13).results[-1] if has_path else solved(model, tol=1e-13)
        outcomes[name] = result.features, result.dropped_rows, result.coef, np.asarray(model.predict(result, frame))
        loaded = np.asarray(cycloid.load(tmp_path / "m.json").predict(frame, missing="drop"))
        assert_allclose(loaded, outcomes["t.xlsx"][3], rtol=1e-12)
    features, dropped, coef, means = outcomes["t.csv"]
    assert_array_equal(np.isnan(means), table.isna().any(axis=1))
    for name, outcome in outcomes.items():
        assert outcome[:2] == (features, dropped), name
        assert_allclose(outcome[3], means, atol=1e-5, err_msg=name)
        # Under an l1 penalty alone, the indicators of all levels may share a constant in more than one way.
        if not has_path:
            assert_allclose(outcome[2], coef, atol=1e-5, err_msg=name)


def test_a_path_has_every_level_and_its_fits_can_be_saved(tmp_path):
    frame = pd.DataFrame({"soil": list("aabbcc")})
    y = [9.0, 11, 0, 0, 0, 0]
    model = models.Linear(frame, y)
    on_path = cycloid.path(model, l1=[0.5], tol=1e-13).results[0]
    assert named(on_path) == named(solved(models.Linear(frame, y, l1=0.5), tol=1e-13))
    assert named(on_path) == {"soil=a": 7.75, "soil=b": 0, "soil=c": 0}
    model.save(on_path, tmp_path / "m.json")
    saved = cycloid.load(tmp_path / "m.json")
    assert saved.fields["l1"] == 0.5
    assert_allclose(saved.predict(frame), [8.5, 8.5, 0.75, 0.75, 0.75, 0.75])


STAGES, ORDER = ["late", "early", "none"] * 2, ["none", "early", "late"]
DECLARED = {
    "ordered": lambda: pd.DataFrame({"s": pd.Categorical(STAGES, ORDER, ordered=True)}),
    "unordered": lambda: pd.DataFrame({"s": pd.Categorical(STAGES, ["never seen", *ORDER])}),
    "enum": lambda: pl.DataFrame({"s": pl.Series(STAGES, dtype=pl.Enum(ORDER))}),
    "dictionary": lambda: pa.table({"s": pa.DictionaryArray.from_arrays([2, 1, 0] * 2, ORDER)}),
    "dask": lambda: dd.from_pandas(DECLARED["ordered"](), npartitions=4),
}


@pytest.mark.parametrize("form", DECLARED)
def test_a_declared_order_gives_the_baseline(form):
    result = solved(models.Linear(DECLARED[form](), [7, 3, 1, 9, 5, 3]))
    assert list(named(result).items()) == [("s=early", 2), ("s=late", 6)]


def test_an_order_that_nobody_chose_is_sorted():
    for frame in (
        pl.DataFrame({"s": STAGES}).cast(pl.Categorical),
        pa.table({"s": pa.array(STAGES).dictionary_encode()}),
    ):
        assert solved(models.Linear(frame, [7, 3, 1, 9, 5, 3])).features == ["s=late", "s=none"]


def test_a_declared_order_gives_the_positive_class():
    y = pd.Categorical(["well", "well", "ill", "well", "ill", "ill"], ["well", "ill"])
    result = solved(models.Logistic(np.repeat([[0.0], [1.0]], 3, axis=0), y), tol=1e-13)
    assert list(result.classes) == ["well", "ill"]
    assert result.coef[0] == pytest.approx(np.log(4), abs=1e-5)


@pytest.mark.parametrize(
    "labels", [["1", "2", "10"], ["0", "1", "3+"], ["007", "07", "7"], ["EU", "NA", "SA"], ["1", "2", "other"]]
)
def test_text_is_labels_whatever_it_looks_like(labels):
    result = solved(models.Linear(pd.DataFrame({"k": labels * 2}), [0, 2, 7, 2, 4, 9]))
    assert named(result) == {f"k={labels[1]}": 2, f"k={labels[2]}": 7}


@pytest.mark.parametrize(
    "values",
    [["1,200", "950", "3,100"], ["$5", "$7", "$9"], ["1.5", "2.5", "?"], ["31", "45", "n/a"], ["1/2/2024"] * 3],
)
@pytest.mark.parametrize("form", ["pandas", "polars"])
def test_quantities_as_text_are_refused_until_they_are_called_categories(form, values):
    frame = FRAMES[form](pd.DataFrame({"paid": values, "x": [1.0, 2, 4], "y": [1.0, 2, 3]}))
    with pytest.raises(ValueError, match=r"'paid'.*categor"):
        models.Linear(frame, "y")
    assert solved(models.Linear.from_formula("y ~ C(paid)", frame, l2=1)).features[0].startswith("paid=")


def test_long_codes_stay_apart():
    frame = pd.DataFrame({"card": [2**60, 2**60 + 1] * 2, "y": [1.0, 4, 3, 6]})
    assert named(solved(models.Linear.from_formula("y ~ C(card)", frame))) == {f"card={2**60 + 1}": 3}


def test_indexes_that_differ_are_refused():
    frame = pd.DataFrame({"x": [3.0, 1, 2, 0], "y": [6.0, 2, 4, 0]})
    shuffled = frame.sort_values("x")
    for X, y, keywords in [
        (shuffled[["x"]], frame.y, {}),
        (frame[["x"]], frame.y, {"weights": shuffled.x}),
        (dd.from_pandas(shuffled[["x"]], npartitions=1), shuffled.y, {}),
    ]:
        with pytest.raises(ValueError, match="different indexes"):
            models.Linear(X, y, **keywords)
    assert cycloid.sklearn.Ridge(0).fit(frame[["x"]], frame.y.set_axis(shuffled.index)).coef_ == pytest.approx(2)


def gappy():
    x = np.arange(12.0) ** 1.5
    table = pd.DataFrame({"x": x, "z": np.cos(x), "y": 2 * x - np.cos(x)})
    table.loc[[1, 2, 3], "x"] = table.loc[[3, 7], "z"] = table.loc[[9], "y"] = np.nan
    return table


@pytest.mark.parametrize("form", FRAMES)
def test_missing_values_are_all_counted_and_can_be_dropped(form):
    frame = FRAMES[form](gappy()[["x", "z"]])
    with pytest.raises(ValueError, match=r"""5 of 12 rows \(3 in 'x', 2 in 'z', 1 in 'y'\).*missing="drop\""""):
        models.Linear(frame, gappy().y)
    model = models.Linear(frame, gappy().y, missing="drop")
    with pytest.warns(Warning, match="left out 5 rows"):
        result = solved(model)
    assert (named(result), result.dropped_rows) == (
        {"x": 2, "z": -1},
        {"total": 5, "columns": {"x": 3, "z": 2, "y": 1}},
    )
    assert_allclose(np.asarray(model.predict(result)), 2 * gappy().x - gappy().z, atol=1e-6)


def test_incomplete_rows_of_arrays_can_be_dropped():
    X, y = gappy()[["x", "z"]].to_numpy(), np.ma.masked_equal(gappy().y.fillna(-999).to_numpy(), -999)
    model = models.Linear(X, y, missing="drop")
    result = solved(model)
    assert_allclose(result.coef, [2, -1], atol=1e-6)
    assert_allclose(model.predict(result, X), X @ [2, -1], atol=1e-6)
    with pytest.raises(ValueError, match="row 1"):
        models.Softmax(np.eye(4), np.ma.masked_equal([0, -1, 1, 2], -1))


def test_one_message_names_every_way_on(command, answer, tmp_path):
    rows = [f"{i % 5 + 2 * i},{i},{'NA' if i < 2 else i % 5},{i % 3 or 'x'},2024-01-{i + 1:02}," for i in range(12)]
    (tmp_path / "t.csv").write_text("\n".join(["y,a,b,grade,day,remark", *rows]))
    message = command("fit", "linear", "t.csv", "--target", "y", status=2, cwd=tmp_path).stderr
    ways = ["--categorical 'grade'", "--drop 'day'", "--missing drop", "--drop 'remark'"]
    assert all(part in message for part in [*ways, "first of 4 such cells", "2 in 'b', 12 in 'remark'"]), message
    fit = answer("fit", "linear", "t.csv", "--target", "y", *" ".join(ways).replace("'", "").split())
    assert_allclose(fit["coef"], [2, 1, 0, 0], atol=1e-6)
    assert answer("fit", "linear", "t.csv", "--target", "y", "--features", "A")["features"] == ["a"]


def test_new_categories_and_no_exposure(command, answer, tmp_path):
    (tmp_path / "t.csv").write_text("area,years,n\nu,2,1\nw,0,0\nu,6,3\nv,1,2\n")
    fit = answer("fit", "poisson", "t.csv", "--target", "n", "--exposure", "years", "--out", "m.json", "--tol", 1e-13)
    assert (fit["rows"], fit["features"]) == (3, ["area=v"])
    (tmp_path / "new.csv").write_text("area,years\nv,3\nw,1\nu,0\nw,2\n")
    message = command("predict", "m.json", "new.csv", status=2, cwd=tmp_path).stderr
    assert "2 in 'area'" in message
    assert "--unseen missing" in message
    found = answer("predict", "m.json", "new.csv", "--unseen", "missing")["predictions"]
    assert_allclose(np.array(found, dtype=float), [6, np.nan, 0, np.nan], rtol=1e-5)
    command("predict", "m.json", "new.csv", "--unseen", "missing", "--out", "p.csv", cwd=tmp_path)
    assert pd.read_csv(tmp_path / "p.csv").prediction.isna().tolist() == [False, True, False, True]


def test_a_file_from_python_serves_the_command(answer, tmp_path):
    table = random_table(np.random.default_rng(4), "poisson").dropna()
    model = models.Poisson.from_formula("y ~ town + poly(dose, 2) + offset(visits / 9)", table, exposure="dose")
    result = solved(pickle.loads(pickle.dumps(model)))
    model.save(result, tmp_path / "m.json")
    table.iloc[::-1, ::-1].drop(columns="y").head(9).to_csv(tmp_path / "new.csv", index=False)
    assert_allclose(answer("predict", "m.json", "new.csv")["predictions"], model.predict(result)[::-1][:9], rtol=1e-12)
    with pytest.raises(ValueError, match="does not belong"):
        model.save(solved(models.Poisson(table[["dose"]], table.y)), tmp_path / "m.json")


def test_an_offset_given_as_values_is_never_taken_from_a_column_of_its_name(tmp_path):
    table = pd.DataFrame({"x": [0.0, 1, 0, 1], "years": [2.0, 3, 4, 5], "n": [1, 4, 2, 7]})
    model = models.Poisson(table[["x"]], table.n, offset=np.log(table.years))
    model.save(solved(model), tmp_path / "m.json")
    with pytest.raises(ValueError, match="pass offset"):
        cycloid.load(tmp_path / "m.json").predict(table)


def test_stored_files_of_every_version_predict_as_they_did(root):
    rows = pd.DataFrame({"Area": ["south", "north"], "years": [2, 1], "age": [25, 50], "km": [1, np.e]})
    first = cycloid.load(root / "tests/stored/model-1.json")
    assert_allclose(first.predict(rows), [2 * np.exp(-1), np.exp(-2)], rtol=1e-14)
    # A hat that peaks at age 40, log(km) in the south only, and the logarithm of the years as an offset.
    second = cycloid.load(root / "tests/stored/model-2.json")
    assert second.features == ["bs(age, knots=40, degree=1)[1]", "bs(age, knots=40, degree=1)[2]", "log(km):area=south"]
    assert_allclose(second.predict(rows), [2 * np.exp(-1 + 0.4 / 4), np.exp(-1 + 0.4 / 2 - 0.2 / 2)], rtol=1e-14)
    assert_allclose(second.predict(rows.assign(Area="south", age=20)), [2 * np.exp(-1), np.exp(-1 + 0.5)], rtol=1e-14)


def test_estimators_take_a_dask_frame_as_scikit_learn_takes_a_frame():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=60), "k": pd.Categorical(rng.integers(0, 3, 60))})
    y = pd.Series(rng.choice(["2", "10", "3"], 60))
    here = cycloid.sklearn.LogisticRegression().fit(X, y)
    parts = dd.from_pandas(X, npartitions=3)
    there = cycloid.sklearn.LogisticRegression().fit(parts, y)
    assert list(there.classes_) == ["10", "2", "3"]
    assert_allclose(
        there.predict_proba(parts[dd.from_pandas(pd.Series(X.index >= 20), npartitions=3)]).compute(),
        here.predict_proba(X[20:]),
        atol=1e-6,
    )
    assert there.score(parts, dd.from_pandas(y, npartitions=2)) == here.score(X, y)
