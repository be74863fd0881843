"""Empirical Bayes against R's ashr, on effects whose truth is known: sign calls, squared error, intervals and time.

    python benches/empirical_bayes.py [calibration] [ashr]

`ashr` needs `Rscript` on the path with that package. Both run on one thread, and both times include the posteriors.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import cycloid
from cycloid.models import NormalMeans

SHAPES = {
    "normal": lambda rng, n: rng.normal(0, 2, n),
    "heavy tails": lambda rng, n: 1.5 * rng.standard_t(2, n),
    "shifted": lambda rng, n: rng.normal(2.5, 0.5, n),
    "bimodal": lambda rng, n: rng.choice([-2.5, 2.5], n) + rng.normal(0, 0.2, n),
}
NULL_SHARES = 0, 0.2, 0.5, 0.8, 0.95, 1
ERRORS = "equal", "unequal", "three a group"
ASHR = """
for (file in commandArgs(TRUE)) {
  data <- read.table(file)
  df <- if (is.finite(data$V3[1])) data$V3[1]
  if (!exists("fit")) ashr::ash(data$V1[1:50], data$V2[1:50])
  seconds <- sum(system.time(fit <- ashr::ash(data$V1, data$V2, df = df))[1:2])
  write.table(cbind(ashr::get_pm(fit), ashr::get_lfsr(fit), seconds), file, row.names = FALSE, col.names = FALSE)
}
"""


def simulate(shape, null_share, errors, n, seed):
    """The effects, their estimates, the standard errors and the degrees of freedom."""
    rng = np.random.default_rng(seed)
    truth = np.where(rng.random(n) < null_share, 0, SHAPES[shape](rng, n))
    scales = np.ones(n) if errors == "equal" else rng.lognormal(0, 0.4, n)
    if errors != "three a group":
        return truth, rng.normal(truth, scales), scales, np.inf
    groups = scales * rng.normal(size=(2, 3, n))
    noise, variance = np.subtract(*groups.mean(axis=1)), groups.var(axis=1, ddof=1).sum(axis=0) / 3
    return truth, truth + noise, np.sqrt(variance), 4


def shrink(estimates, stderr, df, grid="auto"):
    return cycloid.solve(NormalMeans(estimates, stderr, df=df, grid=grid), options={"threads": 1})


def score(truth, means, rates):
    """The calls, the wrong ones among them, and the squared error."""
    sure = rates < 0.05
    return [sure.sum(), (np.sign(means) != np.sign(truth))[sure].sum(), np.mean((means - truth) ** 2)]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def calibration(n=2000, seeds=3):
    row("Errors", "Null share", "Calls", "Wrong", "Squared error over the better grid's", "Least coverage")
    row(*["---"] * 6)
    for errors in ERRORS:
        for null_share in NULL_SHARES:
            totals = np.zeros((len(SHAPES), 6))
            for k, shape in enumerate(SHAPES):
                for seed in range(k * seeds, (k + 1) * seeds):
                    truth, *data = simulate(shape, null_share, errors, n, seed)
                    fit = shrink(*data)
                    rivals = [shrink(*data, grid).posterior_mean for grid in ("locations", "scales")]
                    covered = np.mean((fit.lower <= truth) & (truth <= fit.upper)) / seeds
                    own = score(truth, fit.posterior_mean, fit.false_sign_rate)
                    totals[k] += [*own, *np.mean((rivals - truth) ** 2, axis=1), covered]
            calls, wrong = totals[:, :2].sum(axis=0)
            ratio = (totals[:, 2] / totals[:, 3:5].min(axis=1).clip(1e-300)).max()
            share, coverage = f"{100 * wrong / max(calls, 1):.1f} %", f"{100 * totals[:, 5].min():.0f} %"
            row(errors, null_share, f"{calls / seeds / len(SHAPES):.0f}", share, f"{ratio:.2f}", coverage)


def ashr(n=4000):
    problems = [(shape, 0.8, "unequal") for shape in SHAPES]
    problems += [("normal", 1, "equal"), ("shifted", 0, "equal"), ("normal", 0.8, "three a group")]
    simulated = [simulate(*problem, n, seed) for seed, problem in enumerate(problems)]
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(k)) for k in range(len(problems))]
        for file, (_, estimates, stderr, df) in zip(files, simulated, strict=True):
            np.savetxt(file, np.column_stack([estimates, stderr, np.full(n, df)]))
        subprocess.run(["env", "OMP_NUM_THREADS=1", "Rscript", "-e", ASHR, *files], check=True)
        theirs = [np.loadtxt(file).T for file in files]
    row("Effects", "Null share", "Errors", "Calls (wrong)", "ashr's", "Squared error", "ashr's", "Time", "ashr's")
    row(*["---"] * 9)
    for problem, (truth, *data), (means, rates, seconds) in zip(problems, simulated, theirs, strict=True):
        began = time.process_time()
        fit = shrink(*data)
        own = time.process_time() - began
        scores = score(truth, fit.posterior_mean, fit.false_sign_rate), score(truth, means, rates)
        calls, errors = [f"{a} ({b})" for a, b, _ in scores], [f"{error:.3f}" for *_, error in scores]
        row(*problem, *calls, *errors, f"{own:.2f} s", f"{seconds[0]:.2f} s, **{seconds[0] / own:.1f} ×**")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calibration, ashr)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
