"""Tables as other programs save them give the fit of the clean file, and output goes where its path leads."""

import bz2
import gzip
import io
import json
import lzma
import os
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cycloid

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")
openpyxl = pytest.importorskip("openpyxl")
posix = pytest.mark.skipif(os.name != "posix", reason="needs links and descriptors")

DOSES = np.random.default_rng(0).permutation(24) / 4
LINE = pd.DataFrame({"dose": DOSES, "y": 3 - 2 * DOSES})
ROWS = "".join(f"{dose:6} {y:6}\n" for dose, y in LINE.to_numpy())


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fit(command):
    """The coefficients by name, of a fit that must use all 24 rows."""

    def run(path, *flags, target="y"):
        result = json.loads(command("fit", "linear", path, "--target", target, "--json", *flags).stdout)
        assert result["rows"] == 24
        return {name: round(value, 5) for name, value in zip(result["features"], result["coef"], strict=True)}

    return run


@pytest.fixture
def refusal(command):
    return lambda path, *flags: command("fit", "linear", path, "--target", "y", *flags, status=2).stderr


def saved(text):
    Path("table.txt").write_text(text)
    return "table.txt"


@pytest.mark.parametrize(
    "top",
    [
        "Doses of the second trial, by ward (2021)\ndose y\n",
        "Second trial\ndose y\n",
        "Trial 2\n\ndose y\n",
        "Printed 09:15\ndose y\n------ ------\n",
    ],
)
def test_a_title_above_aligned_columns(fit, top):
    assert fit(saved(top + ROWS)) == {"dose": -2}


def test_a_first_row_with_a_new_name_is_data_but_years_are_names(fit):
    rows = "".join(f"mouse-{at},{dose},{y}\n" for at, (dose, y) in enumerate(LINE.to_numpy()))
    assert fit(saved(rows), "--drop", "1", target="3") == {"2": -2}
    sales = "".join(f"shop-{at},{1990 + 9 * dose},{2030 + 9 * y}\n" for at, (dose, y) in enumerate(LINE.to_numpy()))
    assert fit(saved("shop,2015,2020\n" + sales), "--drop", "shop", target="2020") == {"2015": -2}


@pytest.mark.parametrize("index", [None, "mouse"])
@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_two_rows_of_names(fit, ending, index):
    names = pd.MultiIndex.from_tuples([("given", "a"), ("given", "b"), ("seen", "a")])
    table = pd.DataFrame(np.c_[DOSES, DOSES**2, LINE.y + DOSES**2], columns=names).rename_axis(index)
    (table.to_csv if ending == "csv" else table.to_excel)(f"table.{ending}")
    flags = ["--drop", index] if index else []
    assert fit(f"table.{ending}", *flags, target="seen a") == {"given a": -2, "given b": 1}


def test_a_note_of_several_lines_is_text_but_a_stray_quote_is_named(fit, refusal):
    LINE.assign(note=["Weighed twice:\nonce at 8, once at 9, both\nfine, thanks, bye"] + ["ok"] * 23).to_csv("a.csv")
    assert fit("a.csv", "--drop", "note") == {"dose": -2}
    assert "quote opens" in refusal(saved('dose,y,note\n1,1,ok\n2,2,"big\n3,3,ok\n4,4,tall"\n5,5,ok\n6,6,ok\n'))


def test_a_sheet_with_a_title_margins_dates_and_an_error(fit, refusal):
    book = openpyxl.Workbook()
    book.active["B2"], book.create_sheet("Empty").title = "Trial, second part", "Blank"
    for row, values in enumerate(
        [("dose", "y", "day"), *((*pair, pd.Timestamp("2024-03-01")) for pair in LINE.values)], 4
    ):
        for column, value in enumerate(values, 2):
            book.active.cell(row, column, value)
    book.save("one.xlsx")
    assert fit("one.xlsx", "--drop", "day") == {"dose": -2}
    assert "2024-03-01" in refusal("one.xlsx")
    book.copy_worksheet(book.active)["C9"] = "heavy"
    book.save("two.xlsx")
    assert "'Sheet', 'Sheet Copy'; name one with --sheet" in refusal("two.xlsx")
    assert fit("two.xlsx", "--sheet", "sheet", "--drop", "day") == {"dose": -2}
    assert "line 9" in refusal("two.xlsx", "--sheet", "Sheet Copy", "--drop", "day")
    assert "no sheet 'Third'" in refusal("two.xlsx", "--sheet", "Third")


def test_what_cannot_be_read_is_named(refusal):
    text = LINE.to_csv().encode()
    with zipfile.ZipFile("zip", "w") as archive:
        archive.writestr("a.csv", text)
    with tarfile.open("tar", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"), io.BytesIO())
    Path("bzip2").write_bytes(bz2.compress(text))
    Path("xz").write_bytes(lzma.compress(text))
    Path("gzipped").write_bytes(gzip.compress(LINE.to_parquet()))
    LINE.to_feather("Feather")
    for name in "zip", "tar", "bzip2", "xz", "gzipped", "Feather":
        os.rename(name, "data")
        assert name in refusal("data")


def test_half_floats_and_brotli(fit):
    np.save("half.npy", LINE.to_numpy(">f2"))
    LINE.to_parquet("a.parquet", compression="brotli")
    assert (fit("half.npy", target="2"), fit("a.parquet")) == ({"1": -2}, {"dose": -2})


def test_a_folder_of_parts_with_its_keys(fit, refusal):
    table = LINE.assign(ward=["a b", "c/d"] * 12)
    table.assign(y=table.y + 5 * (table.ward == "c/d")).to_parquet("parts", partition_cols=["ward"], index=False)
    Path("parts/_SUCCESS").touch()
    assert fit("parts") == {"dose": -2, "ward=c/d": 5}
    LINE[["y"]].to_parquet("parts/z.parquet")
    assert "parts of a data set must agree" in refusal("parts")


@pytest.mark.parametrize("writer", ["pandas", "polars"])
def test_parquet_keeps_types_and_declared_orders(fit, writer):
    order, arm, zone = ["none", "low", "high"], ["high", "low", "none"] * 8, ["10"] * 12 + ["2"] * 12
    y = [{"none": 0, "low": 1, "high": 4}[a] + 7.0 * (z == "2") for a, z in zip(arm, zone, strict=True)]
    if writer == "pandas":
        table = pd.DataFrame({"arm": pd.Categorical(arm, order), "zone": zone, "y": y}, pd.Index(DOSES, name="id"))
        table.to_parquet("a.parquet", row_group_size=5)
    else:
        pl = pytest.importorskip("polars")
        pl.DataFrame({"arm": pl.Series(arm, dtype=pl.Enum(order)), "zone": zone, "y": y}).write_parquet("a.parquet")
    found = fit("a.parquet")
    assert (found.pop("arm=low"), found.pop("arm=high")) == (1, 4)
    assert found in ({"zone=2": 7}, {"zone=10": -7})


@pytest.mark.parametrize("length", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "W-SAT", "D", "h"])
def test_periods_are_the_dates_on_which_they_begin(command, length):
    periods = pd.period_range("1968-11-05", periods=24, freq=length)
    LINE.assign(when=periods).to_parquet("a.parquet")
    command("fit", "linear", "a.parquet", "--target", "y", "--drop", "when", "--out", "model.json")
    kept = pd.read_csv(
        io.StringIO(command("predict", "model.json", "a.parquet", "--keep", "when", "--out", "-").stdout)
    )
    assert list(pd.to_datetime(kept.when, format="mixed")) == list(periods.start_time)


def test_only_the_wide_svmlight_indices_that_occur_have_coefficients(command):
    rows = "".join(f"{y} 3:{dose} 900000:{at % 2}\n" for at, (dose, y) in enumerate(LINE.to_numpy()))
    result = json.loads(command("fit", "linear", saved(rows), "--json").stdout)
    assert result["features"] == ["3", "900000"]
    assert_allclose(result["coef"], [-2, 0], atol=1e-5)


@posix
@pytest.mark.parametrize("stream", ["stderr", "descriptor"])
def test_output_to_a_descriptor_follows_what_it_holds(executable, stream):
    LINE.to_csv("a.csv")
    Path("log").write_text("before\n")
    with open("log", "a") as log:
        path = "/dev/stderr" if stream == "stderr" else f"/dev/fd/{log.fileno()}"
        line = [executable, "fit", "linear", "a.csv", "--target", "y", "--out", path]
        subprocess.run(line, stdout=subprocess.PIPE, stderr=log, pass_fds=[log.fileno()], check=True)
    before, model = Path("log").read_text().split("\n", 1)
    assert (before, json.loads(model)["format"]) == ("before", "cycloid-model")


@posix
def test_links_survive_output_and_checkpoints(command, refusal):
    LINE.to_csv("a.csv")
    os.mkdir("runs")
    for link, target in {
        "latest": "runs/next",
        "runs/next": "model.json",
        "state": "runs/state",
        "loop": "loop",
    }.items():
        os.symlink(target, link)
    command("fit", "linear", "a.csv", "--target", "y", "--out", "latest")
    cycloid.minimize(lambda x: (x[0] - 1) ** 4, [0.0], options={"checkpoint": "state"})
    assert all(map(os.path.islink, ["latest", "runs/next", "state"]))
    assert sorted(os.listdir("runs")) == ["model.json", "next", "state"]
    assert "circle" in refusal("a.csv", "--out", "loop")


@posix
def test_a_checkpoint_goes_into_a_pipe_once():
    reader, writer = os.pipe()
    cycloid.minimize(lambda x: (x[0] - 1) ** 4, [0.0], options={"checkpoint": f"/dev/fd/{writer}"})
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read().count(b"cycloid checkpoint\n") == 1
