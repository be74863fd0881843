"""Draws the pictures of docs/models from the examples on those pages. Run it from the top of the repository."""

import re
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import scipy.stats

import cycloid


def example(page):
    """The variables of a page's first Python example."""
    names = {}
    exec(re.search(r"```python\n(.*?)```", Path(f"docs/models/{page}.md").read_text("utf-8"), re.DOTALL)[1], names)
    return SimpleNamespace(**names)


def mixture(made, figure):
    (prior, shrinkage), result = figure.subplots(1, 2), made.result
    prior.hist(made.estimates, 40, density=True, color="0.8", label="estimates")
    effects, normal = np.linspace(*prior.get_xlim(), 400), result.grid_sd > 0
    density = (
        scipy.stats.norm.pdf(effects[:, None], result.grid_mean[normal], result.grid_sd[normal]) @ result.x[normal]
    )
    prior.plot(effects, density, label=f"fitted prior, besides {result.null_share:.0%} at 0")
    prior.set(xlabel="effect", ylabel="density", ylim=(0, 1.25 * prior.get_ylim()[1]))
    prior.legend()
    shrinkage.axline((0, 0), slope=1, color="0.8")
    dots = shrinkage.scatter(made.estimates, result.posterior_mean, 8, made.errors)
    shrinkage.set(xlabel="estimate", ylabel="posterior mean")
    figure.colorbar(dots, label="standard error")


def portfolio(made, figure):
    (weights, wealth), result = figure.subplots(1, 2, width_ratios=[1, 2]), made.result
    weights.barh(result.assets, result.x)
    weights.set(xlabel="weight")
    best = f"best asset ({result.assets[result.best_asset]})"
    for prefix, label in ("", "log-optimal"), ("best_asset_", best), ("equal_", "equal weights"):
        wealth.plot(made.prices.index, np.exp(result[f"{prefix}log_wealth"]), label=label, linewidth=1)
    wealth.set(ylabel="what 1 grew to")
    wealth.legend()


def design(made, figure):
    titles = "optimal shares", f"12 runs, efficiency at least {np.floor(1000 * made.runs.efficiency) / 10} %"
    for axes, title, amounts in zip(figure.subplots(1, 2), titles, (made.result.x, made.runs.counts), strict=True):
        axes.scatter(made.a, made.b, 2, "0.7")
        axes.scatter(made.a, made.b, 1200 * amounts / amounts.sum())
        for i in np.flatnonzero(amounts > 1e-3):
            axes.annotate(f"{amounts[i]:.2g}", (made.a[i], made.b[i]), (7, 5), textcoords="offset points")
        axes.set(title=title, xlabel="a", ylabel="b", aspect=1, xlim=(-1.2, 1.45), ylim=(-1.2, 1.3))


def deconvolution(made, figure):
    model = cycloid.models.Deconvolution(made.image, "gaussian:sigma=2", background=1)
    images = {
        "blurred": made.image,
        "default": made.result.x,
        "tv = 0.003": made.flat.x,
        "300 iterations, no tv": cycloid.solve(model, options={"maxiter": 300}).x,
    }
    figure.set_figheight(2.3)
    for axes, (title, image) in zip(figure.subplots(1, 4), images.items(), strict=True):
        axes.imshow(image, "gray", vmin=0, vmax=1.3 * made.image.max())
        axes.set_title(title)
        axes.axis("off")


def poisson_inverse(made, figure):
    seen, found = figure.subplots(1, 2)
    seen.plot(made.energy, made.counts, ".", color="0.6", label="counts")
    seen.plot(made.energy, made.response @ made.result.x + 2, label="fit")
    found.plot(made.energy[made.truth > 0], made.truth[made.truth > 0], "x", color="0.3", label="truth")
    found.vlines(made.energy, 0, made.result.x, label="result")
    for axes in seen, found:
        axes.set(xlabel="energy", ylabel="photons")
        axes.legend()


def tomography(made, figure):
    parts, kets = {"Re ρ": made.result.x.real, "Im ρ": made.result.x.imag}, ["00", "01", "10", "11"]
    for axes, (title, part) in zip(figure.subplots(1, 2), parts.items(), strict=True):
        axes.imshow(part, "RdBu_r", vmin=-1, vmax=1)
        axes.set(title=title, xticks=range(4), yticks=range(4), xticklabels=kets, yticklabels=kets)
        for (i, j), value in np.ndenumerate(part):
            axes.text(j, i, f"{value:z.3f}", ha="center", va="center")


if __name__ == "__main__":
    plt.rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False})
    for draw in mixture, portfolio, design, deconvolution, poisson_inverse, tomography:
        page, figure = draw.__name__.replace("_", "-"), plt.figure(figsize=(8, 3), layout="constrained")
        draw(example(page), figure)
        figure.savefig(f"docs/images/{page}.png", dpi=110)
