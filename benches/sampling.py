"""Effective draws for a gradient: `auto` beside NUTS on Bayesian logistic regressions, and momentum against none.

Needs numpyro, nutpie and arviz. Every sampler has 4 chains of 1000 draws on one thread, and ArviZ measures them all.
"""

import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import arviz
import jax
import numpy as np
import nutpie
import pandas as pd
from numpyro.infer import MCMC, NUTS
from nutpie.compiled_pyfunc import from_pyfunc

import cycloid

CHAINS, DRAWS, SEEDS = 4, 1000, 3
WDBC = Path(__file__).resolve().parents[1] / "examples" / "wdbc.csv"


class Run(NamedTuple):
    draws: np.ndarray
    gradients: int
    warmup_gradients: int


def simulated(rows, columns, correlation):
    rng = np.random.default_rng(0)
    lags = abs(np.subtract.outer(range(columns), range(columns)))
    X = rng.multivariate_normal(np.zeros(columns), correlation**lags, rows)
    return X, X @ rng.normal(size=columns) / columns**0.5 + rng.logistic(size=rows) > 0


def problems():
    table = pd.read_csv(WDBC)
    X, y = table.drop(columns="diagnosis").to_numpy(), (table.diagnosis == "M").to_numpy()
    yield "wdbc, standardised", (X - X.mean(axis=0)) / X.std(axis=0), y
    yield "wdbc, raw units", X, y
    yield "1000 × 25, independent", *simulated(1000, 25, 0.0)
    yield "1000 × 100, correlated", *simulated(1000, 100, 0.9)


def posterior(X, y):
    """Standard normal priors on the coefficients, and a flat one on the intercept."""
    return cycloid.models.Logistic(X, y, l2=1 / len(y))


def ours(X, y, seed):
    samples = cycloid.sample(posterior(X, y), draws=DRAWS, chains=CHAINS, seed=seed, threads=1)
    return Run(samples.draws, samples.njev - samples.warmup_njev, samples.warmup_njev)


def numpyro_nuts(X, y, seed, dense):
    def potential(x):
        margins = X @ x[:-1] + x[-1]
        return (jax.nn.softplus(margins) - y * margins).sum() + x[:-1] @ x[:-1] / 2

    sampler = MCMC(
        NUTS(potential_fn=potential, dense_mass=dense),
        num_warmup=1000,
        num_samples=DRAWS,
        num_chains=CHAINS,
        chain_method="sequential",
        progress_bar=False,
    )
    starts = np.tile(cycloid.solve(posterior(X, y)).x, (CHAINS, 1))
    sampler.warmup(jax.random.key(seed), init_params=starts, extra_fields=["num_steps"], collect_warmup=True)
    warmup = int(sampler.get_extra_fields()["num_steps"].sum())
    sampler.run(sampler.post_warmup_state.rng_key, extra_fields=["num_steps"])
    draws = np.asarray(sampler.get_samples(group_by_chain=True))
    return Run(draws, int(sampler.get_extra_fields()["num_steps"].sum()), warmup)


def nutpie_nuts(X, y, seed):
    model, n = posterior(X, y), X.shape[1] + 1

    def log_density(x):
        value, gradient = model.value_and_grad(x, threads=1)
        return -len(y) * value, -len(y) * gradient

    mode = cycloid.solve(model).x
    target = from_pyfunc(
        n,
        lambda: log_density,
        lambda *_: lambda x: {"x": x.copy()},
        [np.dtype(float)],
        [(n,)],
        ["x"],
        make_initial_point_fn=lambda _: mode + 1e-6,
    )
    trace = nutpie.sample(
        target, draws=DRAWS, chains=CHAINS, cores=1, seed=seed, progress_bar=False, low_rank_modified_mass_matrix=True
    )
    counts = (int(stats.n_steps.sum()) for stats in (trace.sample_stats, trace.warmup_sample_stats))
    return Run(trace.posterior.x.to_numpy(), *counts)


SAMPLERS = {
    "cycloid": ours,
    "nutpie, low rank": nutpie_nuts,
    "NumPyro, dense": partial(numpyro_nuts, dense=True),
}


def least_sizes(draws):
    """The least effective sample size over the variables: for their means, and for their variances."""
    squares = (draws - draws.mean(axis=(0, 1))) ** 2
    return [float(arviz.ess(arviz.convert_to_dataset(values), method="mean").x.min()) for values in (draws, squares)]


def logistic():
    print("Effective draws for 1000 gradients, the least over the variables; medians of", SEEDS, "seeds.\n")
    print("| problem | sampler | means | variances | means, with warm-up | variances, with warm-up | seconds |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for problem, X, y in problems():
        for name, sampler in SAMPLERS.items():
            rows = []
            for seed in range(1, SEEDS + 1):
                began = time.process_time()
                run = sampler(X, y, seed)
                seconds, sizes = time.process_time() - began, least_sizes(run.draws)
                costs = (run.gradients, run.gradients + run.warmup_gradients)
                rows.append([*(1000 * size / cost for cost in costs for size in sizes), seconds])
            cells = " | ".join(f"{value:.3g}" for value in np.median(rows, axis=0))
            print(f"| {problem} | {name} | {cells} |", flush=True)


def momentum():
    curvatures = np.geomspace(1e-4, 1, 50)
    print("\nA Gaussian of 50 variables and condition 10⁴, with the metric fixed; warm-up is counted.\n")
    print("| sampler | gradients | least effective draws | for 1000 gradients |\n|---|--:|--:|--:|")
    # A linear model of these rows has this Gaussian as its posterior, and runs with no call into Python.
    model = cycloid.models.Linear(np.diag(np.sqrt(curvatures)), np.zeros(50), intercept=False)
    for method in ("overdamped:thin=2000", "underdamped:thin=40", "auto:metric=identity"):
        samples = cycloid.sample(model, method=method, seed=1, threads=1)
        size = least_sizes(samples.draws)[0]
        print(f"| `{method}` | {samples.njev} | {size:.0f} | {1000 * size / samples.njev:.3g} |", flush=True)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore")
    logistic()
    momentum()
