"""Mixtures, portfolios, designs and quantum states against their usual solvers, all on one thread.

    python benches/nonnegative.py [mixtures] [wide] [designs] [tomography]

It needs CVXPY, and `Rscript` on the path with the package mixsqp. Our time includes building the model, and every gap
is computed here from the weights that a solver returns.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial

import nonnegative_cases as cases
import nonnegative_peers as peers
import numpy as np
import scipy.sparse
from threadpoolctl import threadpool_limits
from timing import timed

import cycloid
from cycloid import models

TOL = 1e-8
MIXSQP = """
given <- commandArgs(TRUE)
size <- as.integer(given[2:3])
L <- matrix(readBin(given[1], "double", prod(size)), size[1], size[2])
invisible(mixsqp::mixsqp(diag(2) + 1, control = list(verbose = FALSE)))
times <- c()
while (length(times) < 5 && sum(times) < 1) {
  times <- c(times, sum(system.time(fit <- mixsqp::mixsqp(L, control = list(verbose = FALSE)))[1:2]))
}
cat(sprintf("%.17g", c(min(times), fit$x)))
"""
# CVXPY takes minutes and gigabytes past this many entries.
MOST_CONIC_ENTRIES = 2_000_000


def ours(model, *data):
    """Our time and result. The default tolerance is relative to |f| above 1, so it is divided by that."""
    tol = TOL / max(1, abs(cycloid.solve(model(*data)).fun))
    seconds, result = timed(lambda: cycloid.solve(model(*data), tol=tol, options={"threads": 1}))
    assert result.success, result.message
    return seconds, result


def mixsqp(matrix):
    with tempfile.NamedTemporaryFile() as file:
        matrix.T.copy().tofile(file)
        line = ["env", "OMP_NUM_THREADS=1", "Rscript", "-e", MIXSQP, file.name, *map(str, matrix.shape)]
        seconds, *x = map(float, subprocess.run(line, capture_output=True, check=True).stdout.split())
    return seconds, np.array(x)


def clarabel(matrix):
    import cvxpy as cp

    def run():
        x = cp.Variable(matrix.shape[1], nonneg=True)
        problem = cp.Problem(cp.Maximize(cp.sum(cp.log(matrix @ x))), [cp.sum(x) == 1])
        try:
            with warnings.catch_warnings(action="ignore"):
                problem.solve(solver="CLARABEL", max_threads=1)
        except cp.SolverError:
            return None
        return x.value

    return timed(run)


def cell(seconds, gap, own=None):
    ratio = "" if own is None else f", **{seconds / own:.1f} ×**"
    return f"{seconds * 1e3:,.1f} ms ({max(gap, 0):.0e}){ratio}"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def size(matrix):
    return f"{matrix.shape[0]:,} × {matrix.shape[1]:,}"


def mixtures():
    problems = {
        "locations": cases.npmle1d,
        "locations, longer": partial(cases.npmle1d, 20_000),
        "locations, longest": partial(cases.npmle1d, 200_000),
        "locations in the plane": cases.npmle2d,
        "scales": cases.ash,
        "scales, longer": partial(cases.ash, 200_000),
        "no grid": cases.mixdense,
    }
    if cases.DATA.is_dir():
        problems |= {
            "prostate, scales": partial(cases.prostate, "scales"),
            "prostate, locations": partial(cases.prostate, "locations"),
            "portfolio NYSE(O)": partial(cases.table, "nyse_o_relatives.csv"),
            "portfolio S&P 500": cases.sp500,
        }
    header("Problem", "Size", "cycloid", "mixsqp", "CVXPY, Clarabel")
    failures = []
    for name, make in problems.items():
        matrix = make()
        own, result = ours(models.Portfolio if "portfolio" in name else models.Mixture, matrix)
        cells = [cell(own, peers.mixture_gap(matrix, result.x))]
        for peer in mixsqp, clarabel:
            if peer is clarabel and matrix.size > MOST_CONIC_ENTRIES:
                cells.append("not run")
                continue
            seconds, x = peer(matrix)
            cells.append("fails" if x is None else cell(seconds, peers.mixture_gap(matrix, x), own))
            failures += [f"{peer.__name__} on '{name}' after {seconds:.1f} s"] * (x is None)
        row(name, size(matrix), *cells)
    print("\nSolver errors:", "; ".join(failures) or "none")


def wide():
    header("Size", "Stored", "Support", "cycloid", "L-BFGS-B to 1e-6", "L-BFGS-B to 1e-8")
    for shape, store in [
        ((3000, 1000), np.asarray),
        ((3000, 1000), scipy.sparse.csr_array),
        ((30_000, 10_000), scipy.sparse.csr_array),
    ]:
        matrix = cases.wide(*shape)
        matrix = matrix.toarray() if store is np.asarray else matrix
        own, result = ours(models.Mixture, matrix)
        rivals = (timed(partial(peers.mixture_lbfgsb, matrix, tol)) for tol in (1e-6, TOL))
        cells = [cell(seconds, peers.mixture_gap(matrix, x), own) for seconds, x in rivals]
        stored = "dense" if store is np.asarray else "CSR"
        row(size(matrix), stored, (result.x > 0).sum(), cell(own, peers.mixture_gap(matrix, result.x)), *cells)


def designs():
    problems = {"normal": cases.dgauss(), "cancer": cases.cancer(), "cubic on a grid": cases.dgrid()}
    if cases.DATA.is_dir():
        problems |= {name: cases.table(f"{name}_candidates.csv") for name in ("concrete", "quadratic")}
    header("Problem", "Size", "cycloid", "REX", "Wolfe-Atwood")
    for name, candidates in problems.items():
        (own, result), gap = ours(models.Design, candidates), partial(peers.design_gap, np.linalg.qr(candidates)[0])
        rivals = (timed(partial(peer, candidates, TOL, seconds=10)) for peer in (peers.rex, peers.wolfe_atwood))
        row(name, size(candidates), cell(own, gap(result.x)), *(cell(seconds, gap(x), own) for seconds, x in rivals))


def tomography():
    problems = {
        "3 qubits, full rank": cases.qst(3, 8, 0),
        "4 qubits, nearly pure": cases.qst(4, 1, 0.01),
        "5 qubits, rank 2 and noise": cases.qst(5, 2, 0.1),
        "GHZ state of 4 qubits": cases.ghz(),
        "cat state, homodyne": cases.cat(),
    }
    header("Problem", "cycloid: time", "products", "RρR: products", "Ratio")
    for name, data in problems.items():
        own, result = ours(models.Tomography, *data)
        products = result.nfev + result.njev
        steps, gap = peers.r_rho_r(*data, TOL, most=25 * products)
        more = "over " if gap > TOL else ""
        rival = f"{more}{2 * steps:,} ({gap:.0e})"
        row(name, cell(own, result.gap), products, rival, f"**{more}{2 * steps / products:.0f} ×**")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mixtures, wide, designs, tomography)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
