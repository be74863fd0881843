"""The tour of the theory."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import cycloid


def test_every_claim_holds_and_has_its_files(command, tmp_path):
    figures = json.loads(command("reproduce", "--out", tmp_path, "--json").stdout)["figures"]
    assert len(figures) == 21
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    for figure in figures:
        assert figure["holds"], figure["measured"]
        assert f"cycloid reproduce {figure['name']} " in page
        assert ElementTree.parse(tmp_path / f"{figure['name']}.svg").getroot().tag.endswith("svg")
        assert len((tmp_path / f"{figure['name']}.csv").read_text(encoding="utf-8").splitlines()) > 3


def test_the_cited_baselines_are_accbpgs():
    accbpg = pytest.importorskip("accbpg")
    A = 0.24 ** abs(np.arange(30)[:, None] - np.arange(30))
    b, x0 = A @ 100 ** np.sin(np.arange(30) / 3), np.full(30, 20.0)
    f, h = accbpg.PoissonRegression(A, b), accbpg.BurgEntropy()
    theirs = {
        "gradient": accbpg.BPG(f, h, b.sum(), x0, 101, linesearch=False, verbose=False)[1],
        "nesterov": accbpg.ABPG(f, h, b.sum(), x0, 2, 101, verbose=False)[1],
    }
    for name, values in theirs.items():
        keywords = {"method": f"{name}:step={1 / b.sum()}", "geometry": "burg", "options": {"maxiter": 100}}
        np.testing.assert_allclose(cycloid.minimize(f.func_grad, x0, jac=True, **keywords).trace.fun, values, rtol=1e-9)
