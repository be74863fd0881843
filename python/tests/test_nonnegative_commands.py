"""The commands `portfolio`, `mixture`, `design` and `deconvolve`."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cycloid
from cycloid.models import Deconvolution

pd = pytest.importorskip("pandas")
tifffile = pytest.importorskip("tifffile")
pillow = pytest.importorskip("PIL.Image")


@pytest.fixture
def answer(command):
    return lambda *arguments: json.loads(command(*arguments, "--json").stdout)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def price_file(third, order=1):
    rows = [f"2024-01-0{day},{price},5" for day, price in enumerate([10, 20, third, 20, 10], 1)]
    with open("prices.csv", "w") as file:
        print("date,A,B", *rows[::order], sep="\n", file=file)
    return "prices.csv"


def test_two_assets_that_gain_only_together(answer):
    result = answer("portfolio", price_file(10))
    assert result["fun"] == pytest.approx(-0.05889151782819173, abs=1e-12)
    assert_allclose([*result["x"], result["wealth"], result["best_asset_wealth"]], [0.5, 0.5, 1.125**2, 1])


@pytest.mark.parametrize("third", [-10, 0, "", "NA"])
def test_an_impossible_price_is_named_by_column_and_date(command, third):
    message = command("portfolio", price_file(third), status=2).stderr
    assert "'A'" in message
    assert "2024-01-03" in message


def test_dates_in_any_order_give_the_same_portfolio(answer, root):
    prices = pd.read_csv(root / "examples/prices.csv")
    prices[::-1].to_csv("reversed.csv", index=False)
    prices.sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    plain = answer("portfolio", root / "examples/prices.csv")
    assert answer("portfolio", "reversed.csv")["x"] == answer("portfolio", "shuffled.csv")["x"] == plain["x"]
    values = prices.to_numpy()[:, 1:].astype(float)
    assert plain["wealth"] == pytest.approx(np.prod(values[1:] / values[:-1] @ plain["x"]))


def test_a_column_of_remarks_is_left_out_but_one_of_missing_prices_is_not(answer, command):
    prices = pd.read_csv(price_file(10))
    prices.assign(note=["checked", "", "", "split", ""]).to_csv("noted.csv", index=False)
    result = answer("portfolio", "noted.csv")
    assert_allclose(result["x"], [0.5, 0.5])
    assert any("'note'" in warning for warning in result["warnings"])
    prices.assign(C="NA").to_csv("missing.csv", index=False)
    assert "'C'" in command("portfolio", "missing.csv", status=2).stderr


def test_reference_optima(answer, shared, reference):
    for entry in reference("optima")["problems"]:
        if entry["model"] in ("portfolio", "design"):
            flags = ["--relatives"] if "relatives" in entry["file"] else []
        elif entry["model"] == "mixture":
            flags = ["--estimate", "estimate", "--stderr", "stderr"]
            scales = f"scales:count=16,from=0.01,to={0.01 * 2**7.5}"
            flags += ["--grid", scales if "mean 0" in str(entry["input"]) else "locations"]
        else:
            continue
        result = answer(entry["model"], shared / "data" / entry["file"], *flags)
        assert -1e-12 <= result["fun"] - entry["fun"] <= min(1e-8, result["gap"]), entry["file"]


def test_the_runs_of_a_design_have_the_stated_value(answer, root):
    result = answer("design", root / "examples/concrete.csv", "--runs", 20, "--out", "runs.csv")
    runs = pd.read_csv("runs.csv").to_numpy()[:, 2:]
    value = -np.linalg.slogdet(runs.T @ runs / 20)[1]
    assert len(runs) == 20
    assert result["exact"]["fun"] == pytest.approx(value)
    assert result["exact"]["efficiency"] == pytest.approx(np.exp((result["fun"] - value) / 9), abs=1e-6)


def test_a_quadratic_on_a_square_has_the_known_weights(answer):
    grid = np.indices((5, 5)).reshape(2, -1).T - 2
    pd.DataFrame(grid * [10, 0.5] + 40, columns=["a", "b"]).to_csv("grid.csv", index=False)
    weights = {(2, 2): 0.1458, (0, 2): 0.0802, (0, 0): 0.0962}
    expected = [weights.get(tuple(sorted(abs(point))), 0) for point in grid]
    assert_allclose(answer("design", "grid.csv", "--terms", "quadratic")["x"], expected, atol=1e-4)


def test_a_dependent_column_of_a_design_is_named(command):
    pd.DataFrame({"a": [1, 2, 4, 8], "b": 1, "c": [3, 5, 9, 17]}).to_csv("grid.csv", index=False)
    assert "rank-deficient: the column 'c'" in command("design", "grid.csv", status=2).stderr


def save(name, pixels):
    if name.endswith("png"):
        pillow.fromarray(pixels).save(name)
    else:
        tifffile.imwrite(name, pixels, photometric="minisblack")
    return name


@pytest.mark.parametrize(("name", "kind"), [("a.png", "u1"), ("a.png", "u2"), ("a.tif", "u1"), ("a.tif", "f4")])
def test_a_flat_image_comes_back_flat(command, name, kind):
    image, psf = save(name, np.full((32, 32), 100, kind)), save("psf.tif", np.full((5, 5), 1 / 25))
    command("deconvolve", image, "--psf", psf, "--out", f"sharp{name}")
    assert_array_equal(pillow.open(f"sharp{name}"), np.full((32, 32), 100))


@pytest.mark.parametrize(("shape", "kind", "level"), [((20, 30), "u2", 5e4), ((6, 12, 14), "f4", 1e9)])
def test_no_range_is_lost_with_an_even_unnormalised_psf(command, shape, kind, level):
    rng = np.random.default_rng(0)
    image, psf = (level * rng.random(shape) ** 4).astype(kind), 1000 + 50 * rng.random((4,) * len(shape))
    arguments = save("a.tif", image), "--psf", save("psf.tif", psf), "--max-iter", 8, "--out", "sharp.tif"
    command("deconvolve", *arguments, status=1)
    expected = cycloid.solve(Deconvolution(image, psf / psf.sum()), options={"maxiter": 8}).x
    assert_allclose(tifffile.imread("sharp.tif"), expected, rtol=1e-5, atol=1e-9 * level)


def test_masked_pixels_are_left_out(command):
    image = np.full((16, 16), 40, "u2")
    image[5, 7] = 60000
    mask = save("mask.png", (image > 40).astype("u1"))
    done = command("deconvolve", save("a.png", image), "--psf", "gaussian:sigma=1", "--mask", mask, "--out", "b.tif")
    assert "row 5, column 7" in done.stderr
    assert_allclose(tifffile.imread("b.tif"), 40, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "pixels", "message"),
    [
        ("a.tif", np.diag([1.0, 2, -3]), "row 2, column 2 is -3, but counts cannot be negative"),
    ],
)
def test_a_bad_image_is_named(command, name, pixels, message):
    arguments = save(name, pixels), "--psf", "gaussian:sigma=1", "--out", "b.tif"
    assert message in command("deconvolve", *arguments, status=2).stderr


@pytest.mark.parametrize(
    ("line", "title"),
    [
        ("portfolio prices.csv", "What 1 grew to"),
        ("mixture effects.csv --estimate estimate --stderr stderr", "The fitted prior"),
        ("design factors.csv --terms quadratic --runs 16", "Where to measure"),
        ("deconvolve blurred.png --psf gaussian:sigma=2", "Blurred"),
    ],
)
def test_each_report_has_its_own_picture(command, root, tmp_path, line, title):
    name, file, *flags = line.split()
    command(name, root / "examples" / file, *flags, "--report", "report.html")
    assert title in (tmp_path / "report.html").read_text(encoding="utf-8")
