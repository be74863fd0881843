"""Draws from the density exp(−f)."""

import secrets
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeWarning

from .._core.arrays import Array
from .._core.checks import count, non_negative
from .._core.display import FilePath, Text, axes, entries, label
from .._native import reports
from .._objective.function import BoundsLike, Call, Jac, box, function
from .._parts.geometry import Geometry
from ..models import Model, Regression, Softmax


class Plan(NamedTuple):
    """The settings of a run, as the native module reads them."""

    method: str
    geometry: Any
    draws: int | None
    chains: int
    warmup: int | None
    temperature: float | None
    seed: int
    threads: int | None
    names: list[str]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Samples:
    """The draws of all chains, with what is needed to judge them.

    Attributes
    ----------
    draws
        An array of chains × draws × the shape of x. If the noise of a linear model was sampled, x ends with `sigma`.
    success, message, warnings
        Whether the draws passed every check, the outcome in a sentence, and the cause and remedy of each doubt.
    mean, sd, mcse
        For each entry of x: its mean, its standard deviation, and the Monte Carlo standard error of the mean.
    rhat, ess, ess_tail
        For each entry: the rank-normalised split R-hat, and the effective sample sizes of the bulk and the tails.
    names
        The names of the entries.
    potential, diverging
        For each draw: f, and whether the integrator blew up on the way to it.
    nfev, njev, warmup_njev
        All values and gradients, and those gradients that came before the first draw.
    method, step, friction, acceptance
        What ran, what it tuned, and the share of its proposals that were accepted.
    seed
        The seed that gives these draws again.
    """

    draws: Array
    success: bool
    message: str
    warnings: list[str]
    mean: Array
    sd: Array
    mcse: Array
    rhat: Array
    ess: Array
    ess_tail: Array
    names: list[str]
    potential: Array
    diverging: Array
    nfev: int
    njev: int
    warmup_njev: int
    method: str
    step: float
    friction: float | None
    acceptance: float
    seed: int

    def table(self) -> Text:
        """The mean, spread, quantiles and diagnostics of each variable, as aligned text."""
        return Text(reports.summary_text(self.names, len(self.draws), self.draws))

    def to_arviz(self) -> Any:
        """The draws as the variable `x` of ArviZ's posterior, with `lp` and `diverging` as its sample statistics."""
        try:
            import arviz
        except ImportError as error:
            raise ImportError("to_arviz needs ArviZ: pip install 'cycloid[arviz]'") from error
        groups = {"posterior": {"x": self.draws}, "sample_stats": {"lp": -self.potential, "diverging": self.diverging}}
        is_named = self.draws.ndim == 3 and self.names != entries(self.mean.shape)
        labels = {"coords": {"term": self.names}, "dims": {"x": ["term"]}} if is_named else {}
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(**groups, **labels)
        return arviz.from_dict(groups, **labels)

    def plot(self, ax: Any = None, *, variable: int | str = 0) -> Any:
        """Draw each chain's trace of one variable, given by position or name. Returns the Matplotlib axes."""
        ax, i = axes(ax), self.names.index(variable) if isinstance(variable, str) else variable
        for k, chain in enumerate(self.draws.reshape(*self.potential.shape, len(self.names))):
            ax.plot(chain[:, i], linewidth=0.6, label=f"chain {k + 1}")
        ax.set_ylabel(self.names[i], parse_math=False)
        return label(ax, xlabel="draw")

    def save(self, path: FilePath) -> None:
        """Write a self-contained HTML report: the verdict, the summary, and traces beside marginals."""
        self._page(with_traces=True).save(path)

    def _page(self, with_traces: bool) -> reports.Page:
        page = reports.Page("Draws from exp(−f)", self.warnings)
        page.verdict(self.success, self.message)
        page.work("method", self.method)
        page.work("gradients", str(self.njev))
        page.work("seed", str(self.seed))
        page.chains(self.names, len(self.draws), self.draws, with_traces)
        return page

    def _repr_html_(self) -> str:
        return self._page(with_traces=False).fragment()

    def __repr__(self) -> str:
        return "\n".join([self.message, *(f"warning: {warning}" for warning in self.warnings), self.table()])


def sample(
    potential: Call | Model,
    x0: ArrayLike | None = None,
    *,
    jac: Jac = None,
    args: Any = (),
    domain: str | None = None,
    bounds: BoundsLike = None,
    geometry: str | Geometry | None = None,
    method: str = "auto",
    draws: int | None = None,
    chains: int = 4,
    warmup: int | None = None,
    temperature: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
) -> Samples:
    """Draw from the density proportional to exp(−potential(x) / temperature).

    Parameters
    ----------
    potential
        The negative log-density, up to a constant; infinity or NaN where the density is zero. Or one of
        `cycloid.models`, whose potential is Σsᵢ times its objective. A model's chains run in parallel.
    x0
        The chains start around it. For a model it is by default the mode.
    jac, args, domain, bounds
        As for `minimize`. The domain may be the reals, a box, the orthant or the simplex; no draw leaves it.
    geometry
        The function h, in whose dual point ∇h(x) the chains move. By default the one that suits the domain.
    method
        `"auto"` tunes itself and is unbiased. `"overdamped"`, `"underdamped"` and `"mirror"` take single steps. Given
        a step, as in `"underdamped:step=0.1,friction=2"`, they are the textbook's, with no Metropolis test.
    draws, chains, warmup
        The draws kept from each chain, the chains, and the iterations that tune each chain and are discarded.
        Without `draws`, each chain keeps 1000, and up to 16,000 if the checks ask for more.
    temperature
        By default 1. For a linear model it fixes the variance of the noise, which is otherwise sampled as `sigma`.
    seed
        The same seed gives the same draws on any number of `threads`. By default it is fresh, and kept in the result.

    Warns
    -----
    OptimizeWarning
        If the chains disagree, the target seems improper, the integrator diverged or the effective draws are few.

    Raises
    ------
    KeyboardInterrupt
        On Ctrl-C. Its attribute `result` holds the draws so far.
    """
    if not isinstance(method, str):
        raise TypeError(f"method must be text such as 'auto' or 'underdamped:step=0.1', not {method!r:.60}")
    plan = Plan(
        method,
        geometry,
        None if draws is None else count(draws, "draws"),
        count(chains, "chains"),
        None if warmup is None else count(warmup, "warmup"),
        None if temperature is None else non_negative(temperature, "temperature"),
        secrets.randbits(32) if seed is None else count(seed, "seed"),
        None if threads is None else count(threads, "threads"),
        [],
    )
    if isinstance(potential, Model):
        if jac is not None or args != () or domain is not None or bounds is not None:
            raise ValueError("a model has its own gradient and domain; leave out jac, args, domain and bounds")
        names = _variables(potential)
        fields, interruption = reports.sample_model(potential._engine, x0, plan._replace(names=names))
    elif x0 is None:
        raise TypeError("sample needs x0, a point where the density is positive")
    else:
        target = function(potential, x0, args, jac)
        names = entries(target.x0.shape)
        fields, interruption = reports.sample_function(
            target, plan._replace(names=names), domain, box(bounds, target.x0)
        )
    samples = Samples(**fields, seed=plan.seed)
    if interruption is not None:
        interruption.result = samples  # type: ignore[attr-defined]
        raise interruption
    for message in samples.warnings:
        warnings.warn(message, OptimizeWarning, stacklevel=2)
    return samples


def _variables(model: Model) -> list[str]:
    """The names of the entries of x: those of a frame's columns, where a regression has one coefficient for each."""
    shape = np.shape(reports.outline(model._engine)[0])
    if isinstance(model, Regression) and not isinstance(model, Softmax) and model._terms.features:
        return [*model._terms.features, "(intercept)"][: shape[0]]
    return entries(shape)
