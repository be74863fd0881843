"""The flow of the Bregman Lagrangian, and its mechanics."""

import secrets
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeWarning

from .._core.arrays import Array, numbers, vector
from .._core.checks import count, non_negative
from .._native import reports
from .._native import theory as native
from .._objective.function import BoundsLike, Call, Function, Jac, box, function
from .._parts.geometry import Geometry
from .._parts.schedule import Schedule, recipe
from ..models import Model
from .explore import Explorable


class System(NamedTuple):
    """A `Mechanics` at one point, as the native module reads it."""

    function: Function
    domain: str | None
    bounds: tuple[Array, Array] | None
    geometry: Any
    schedule: Any
    mass: float
    temperature: float
    dynamics: str
    integrator: str


class Limits(NamedTuple):
    """The accuracy, the budgets and the seed of a flow. None stands for the engine's default."""

    step: float | None
    rtol: float
    maxfev: int | None
    maxtime: float | None
    seed: int


@dataclass(frozen=True, eq=False)
class Mechanics:
    """The Bregman Lagrangian of `fun`, its Legendre transform and its Hamiltonian. The arguments are those of `flow`.

    With a mass m the schedule is (α − log m, β + log m, γ + (1/m − 1)∫e^α), which needs m > 0.
    """

    fun: Call
    jac: Jac = field(default=None, kw_only=True)
    args: Any = field(default=(), kw_only=True)
    domain: str | None = field(default=None, kw_only=True)
    bounds: BoundsLike = field(default=None, kw_only=True)
    geometry: str | Geometry | None = field(default=None, kw_only=True)
    schedule: str | Schedule | None = field(default=None, kw_only=True)
    mass: float = field(default=1.0, kw_only=True)
    temperature: float = field(default=0.0, kw_only=True)
    dynamics: str = field(default="accelerated", kw_only=True)

    def _at(self, x: ArrayLike, integrator: str = "adaptive") -> System:
        for name, text in (("domain", self.domain or ""), ("dynamics", self.dynamics), ("integrator", integrator)):
            if not isinstance(text, str):
                raise TypeError(f"{name} must be text, not {text!r:.60}")
        f, mass = function(self.fun, x, self.args, self.jac), non_negative(self.mass, "mass")
        bounds, schedule = box(self.bounds, f.x0), recipe(self.schedule)
        temperature = non_negative(self.temperature, "temperature")
        return System(f, self.domain, bounds, self.geometry, schedule, mass, temperature, self.dynamics, integrator)

    def lagrangian(self, x: ArrayLike, v: ArrayLike, t: float) -> float:
        """e^(α+γ) (D(x + e^(−α)v, x) − e^β f(x))."""
        return float(native.at_point(self._at(x), "lagrangian", v, t))

    def action(self, t: ArrayLike, x: ArrayLike, v: ArrayLike) -> float:
        """The integral of the Lagrangian along any path, given at the times `t`, by cubic quadrature."""
        points = numbers(x, "x")
        if points.ndim == 0 or len(points) == 0:
            raise ValueError("x must have a point for every time")
        return native.action(self._at(points[0]), vector(t, "t"), points, v)

    def momentum(self, x: ArrayLike, v: ArrayLike, t: float) -> Array:
        """The Legendre transform, r = e^γ (∇h(x + e^(−α)v) − ∇h(x))."""
        r: Array = native.at_point(self._at(x), "momentum", v, t)
        return r

    def velocity(self, x: ArrayLike, r: ArrayLike, t: float) -> Array:
        """The inverse of `momentum`, which is ∂H/∂r."""
        v: Array = native.at_point(self._at(x), "velocity", r, t)
        return v

    def hamiltonian(self, x: ArrayLike, r: ArrayLike, t: float, energy: float = 0.0) -> float:
        """e^(α+γ) (D*(∇h(x) + e^(−γ)r, ∇h(x)) + e^β f(x)). With the `energy` conjugate to t, the extended one."""
        return float(native.at_point(self._at(x), "hamiltonian", r, t)) + energy

    def advance(
        self, x: ArrayLike, w: ArrayLike, start: float, end: float, integrator: str = "symplectic"
    ) -> tuple[Array, Array]:
        """One step, forwards or backwards in time, of the position x and the dual point w = ∇h(x + m e^(−α)v).

        For `symplectic` the map is canonical in (e^γ x, w).
        """
        position, dual = native.advance(self._at(x, integrator), w, start, end)
        return position, dual


@dataclass(eq=False, repr=False)
class Trajectory(Explorable):
    """A flow at the times that it reached.

    Attributes
    ----------
    t, x, v, w, fun
        For each time: the position and velocity in the shape of `x0`, the dual point of z, and the objective.
    success, status, reason, message
        Whether the last time was reached; 0 if so; `completed` or the name of the ending; its cause in words.
    nfev, njev
        All calls for values and gradients.
    geometry, schedule, integrator
        What really ran.
    warnings
        What the run warned of.
    seed
        The seed of the noise.
    mechanics
        The system whose flow this is.
    """

    t: Array
    x: Array
    v: Array
    w: Array
    fun: Array
    success: bool
    status: int
    reason: str
    message: str
    nfev: int
    njev: int
    geometry: str
    schedule: str
    integrator: str
    warnings: list[str]
    seed: int
    mechanics: Mechanics
    _asked_integrator: str

    def lyapunov(self, x_star: ArrayLike) -> Array:
        """E = D(x*, z) + ((1 − m)/m) D(x, z) + e^β (f(x) − f(x*)) at each time, with z = x + m e^(−α)v.

        It never rises for a convex f, an ideal schedule and a mass of at most 1. `strongly-convex` multiplies it by
        μe^(√μ t). The gradient and mirror flows have t − t₀ for e^β, and the rescaled flow has E = f(x) − f(x*).
        """
        return native.along(self.mechanics._at(self.x[0]), self, numbers(x_star, "x_star"))[0]

    def action(self) -> float:
        """The integral of the Lagrangian. With fixed steps or noise it is as accurate as the times are dense."""
        return native.action_of(self.mechanics._at(self.x[0], self._asked_integrator), self)

    def energies(self) -> tuple[Array, Array]:
        """The Hamiltonian H at each time, and the energy conjugate to time, −H(t₀) − ∫∂H/∂t dt.

        Their sum is the extended Hamiltonian: 0 on the exact flow. With fixed steps or noise the integral is as
        accurate as the times are dense.
        """
        hamiltonian, conjugate = native.along(self.mechanics._at(self.x[0], self._asked_integrator), self, None)
        return hamiltonian, conjugate

    def __repr__(self) -> str:
        return (
            f"Trajectory({self.reason}: {len(self.t)} times from {self.t[0]:g} to {self.t[-1]:g}, "
            f"fun {self.fun[0]:.6g} to {self.fun[-1]:.6g}; {self.schedule} in the geometry {self.geometry})"
        )


def flow(
    fun: Call | Model,
    x0: ArrayLike | None = None,
    t: ArrayLike | None = None,
    *,
    jac: Jac = None,
    v0: ArrayLike | None = None,
    domain: str | None = None,
    bounds: BoundsLike = None,
    geometry: str | Geometry | None = None,
    schedule: str | Schedule | None = None,
    mass: float = 1.0,
    temperature: float = 0.0,
    seed: int | None = None,
    integrator: str = "adaptive",
    step: float | None = None,
    rtol: float = 1e-9,
    dynamics: str = "accelerated",
    args: Any = (),
    maxfev: int | None = None,
    maxtime: float | None = None,
) -> Trajectory:
    """Follow the accelerated flow of `fun` from `x0`.

    Parameters
    ----------
    fun, x0, jac, args, domain, bounds
        As for `minimize`. The start must be strictly inside the domain, and `fun` is never called outside it.
        `fun` may also be one of `cycloid.models` with no l1 term, which has its own gradient, domain and start.
    t
        The increasing times at which the flow is read. It starts at the first, which may be 0.
    v0
        The velocity at the start. The default is rest, which is all that is possible at a singular time.
    geometry
        The function h, as text or as a `Geometry`. The default suits the domain, and is `fermi-dirac` in a box.
    schedule
        Text or a `Schedule`. The default, `polynomial:p=2,C=0.25`, gives ẍ + 3ẋ/t + ∇f(x) = 0.
    mass
        From 1, the schedule's own flow, down to 0, the mirror flow read at the time ∫e^(α+β).
    temperature, seed
        Noise under which x comes to have the density exp(−fun / temperature), in any geometry. The default schedule is
        then held from t = 2/√temperature, so that its friction does not fade. By default the seed is fresh.
    integrator, step
        `adaptive`, or `euler`, `runge-kutta` or `symplectic` in its text form, with the size of its step.
    rtol
        The relative accuracy of the adaptive solver.
    dynamics
        `accelerated`, or a flow of first order on the plain clock: `gradient`, `mirror` or `rescaled:p=3`.
    maxfev, maxtime
        The budgets of calls, by default ten million, and of seconds.

    Returns
    -------
    Trajectory
        A flow that blows up or would overrun its budget ends early with a warning, and keeps the times it reached.
    """
    if t is None:
        raise TypeError("flow needs the times t at which it is read")
    if isinstance(fun, Model):
        if jac is not None or args != () or domain is not None or bounds is not None:
            raise ValueError("a model has its own gradient and domain; leave out jac, args, domain and bounds")
        start, domain, sides, l1 = reports.outline(fun._engine)
        if any(l1):
            raise ValueError("a flow needs a smooth objective, but this model has an l1 term")
        fun, jac, bounds = fun.value_and_grad, True, None if sides is None else np.transpose(sides)
        x0 = start if x0 is None else np.reshape(x0, start.shape)
    elif x0 is None:
        raise TypeError("flow needs the start x0 of a function")
    mechanics = Mechanics(
        fun,
        jac=jac,
        args=args,
        domain=domain,
        bounds=bounds,
        geometry=geometry,
        schedule=schedule,
        mass=mass,
        temperature=temperature or 0.0,
        dynamics=dynamics,
    )
    limits = Limits(
        None if step is None else non_negative(step, "step"),
        non_negative(rtol, "rtol"),
        None if maxfev is None else count(maxfev, "maxfev"),
        None if maxtime is None else non_negative(maxtime, "maxtime"),
        secrets.randbits(32) if seed is None else count(seed, "seed"),
    )
    fields, interruption = native.run(mechanics._at(x0, integrator), vector(t, "t"), v0, limits)
    path = Trajectory(**fields, seed=limits.seed, mechanics=mechanics, _asked_integrator=integrator)
    if interruption is not None:
        interruption.result = path  # type: ignore[attr-defined]
        raise interruption
    for message in path.warnings + ([] if path.success else [path.message]):
        warnings.warn(message, OptimizeWarning, stacklevel=2)
    return path
