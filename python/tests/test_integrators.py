"""`euler`, `runge-kutta` and `symplectic`: as the textbook schemes, and as methods that need no tuning."""

import math

import numpy as np
import pytest
from flow_problems import BOWL, BOWL_START, close, objective, place, valley
from scipy.special import expit, logsumexp, softmax

import cycloid

CHAIN = 2 * np.linalg.inv(0.9 ** abs(np.subtract.outer(np.arange(50), np.arange(50))))


def values(fun, x0, method, steps, **settings):
    return cycloid.minimize(fun, x0, method=method, jac=True, tol=0, options={"maxiter": steps}, **settings)


def quadratic(matrix, centre=0.0):
    def fun(x):
        grad = matrix @ (x - centre)
        return 0.5 * (x - centre) @ grad, grad

    return fun


def hard_problems(n):
    """A quadratic of condition 1e4, log-sum-exp and logistic regression, each of which has a minimiser."""
    rng = np.random.default_rng(n)
    basis = np.linalg.qr(rng.normal(size=(n, n)))[0]
    rows, offsets = rng.normal(size=(6 * n, n)), rng.normal(size=6 * n)
    signed = rows * rng.choice([-1, 1], (6 * n, 1))
    return {
        "quadratic": quadratic(basis * np.geomspace(1e-4, 1, n) @ basis.T, rng.dirichlet(np.ones(n))),
        "log-sum-exp": lambda x: (logsumexp(rows @ x + offsets), rows.T @ softmax(rows @ x + offsets)),
        "logistic": lambda x: (np.logaddexp(0, signed @ x).mean(), signed.T @ expit(signed @ x) / len(rows)),
    }


def test_every_reference_integrator_agrees_as_a_method_and_as_a_flow(reference):
    cases = [case for case in reference("dynamics")["iterates"] if "schedule" in case]
    assert len(cases) == 18
    for case in cases:
        fun, method = objective(case["problem"]), f"{case['method']},schedule=[{case['schedule']}]"
        options = {"maxiter": 8, "keep_iterates": True}
        result = cycloid.minimize(fun, case["x0"], method=method, tol=0, options=options, **place(case))
        path = cycloid.flow(fun, case["x0"], case["t0"] + 0.25 * np.arange(9), integrator=method, **place(case))
        for run in (result.trace, path):
            close(run.x, case["x"], 1e-12, method)
            close(run.fun, case["fun"], 1e-12, method)


@pytest.mark.parametrize(
    ("scheme", "p", "expected"),
    [("euler", 4, 113), ("symplectic", 4, 116), ("runge-kutta", 4, 181), ("euler", 3, 1833), ("symplectic", 3, 1837)],
)
def test_a_fixed_step_diverges_on_time_and_keeps_its_best_point(scheme, p, expected):
    result = values(valley, [1, 1], f"{scheme}:p={p},step=0.1", 5000)
    assert np.argmax(result.trace.fun > 1e3) == expected
    assert (result.success, result.reason) == (False, "diverged")
    assert "step" in result.message
    assert result.fun == valley(result.x)[0] <= result.trace.fun.min()


@pytest.mark.parametrize(("scheme", "limit"), [("euler", 2), ("symplectic", 2), ("runge-kutta", math.sqrt(8))])
def test_for_p_2_a_step_below_the_limit_is_stable(scheme, limit):
    # So near the limit Euler's scheme first amplifies the stiff mode, which then decays at the flow's own rate, t⁻³.
    trace = values(valley, [1, 1], f"{scheme}:step={0.97 * limit}", 2000).trace.fun
    assert trace[-100:].max() < 0.3 * trace[900:1000].max()
    assert values(valley, [1, 1], f"{scheme}:step={1.03 * limit}", 1000).reason == "diverged"


@pytest.mark.parametrize("geometry", ["euclidean", "entropy"])
@pytest.mark.parametrize("schedule", ["polynomial:p=3", "exponential:c=1", "strongly-convex:mu=0.3"])
@pytest.mark.parametrize("integrator", ["symplectic", "symplectic:order=4", "runge-kutta"])
def test_only_a_symplectic_step_keeps_the_form_and_reverses(geometry, schedule, integrator):
    mechanics = cycloid.Mechanics(objective(BOWL), jac=True, geometry=geometry, schedule=schedule)
    h, times = cycloid.NamedGeometry(geometry), [1.0, 1.5]
    weights = np.exp(cycloid.Schedule(schedule).at(times)[2])

    def step(state, start=0, end=1):
        # The canonical pair is q = e^γ x with w, or with r = e^γ (w − ∇h(x)) under any scaling: x with r.
        x = state[:3]
        x, w = mechanics.advance(x, h.gradient(x) + state[3:] / weights[start], times[start], times[end], integrator)
        return np.r_[x, weights[end] * (w - h.gradient(x))]

    def separated(state):
        x, w = mechanics.advance(state[:3] / weights[0], state[3:], *times, integrator)
        return np.r_[weights[1] * x, w]

    def defect(advance, state):
        jacobian = np.array([advance(state + d) - advance(state - d) for d in 1e-5 * np.eye(6)]).T / 2e-5
        form = np.kron([[0, 1], [-1, 0]], np.eye(3))
        return abs(jacobian.T @ form @ jacobian - form).max()

    state = np.r_[BOWL_START, 0.1, -0.2, 0.05]
    errors = [defect(step, state), abs(step(step(state), 1, 0) - state).max()]
    if not schedule.startswith("strongly"):
        errors.append(defect(separated, np.r_[weights[0] * state[:3], h.gradient([0.5, 0.3, 0.2])]))
    assert min(errors) > 1e-6 if integrator == "runge-kutta" else max(errors) < 1e-7 and errors[1] < 1e-13


@pytest.mark.parametrize(
    ("integrator", "order"), [("euler", 1), ("symplectic", 2), ("symplectic:order=4", 4), ("runge-kutta", 4)]
)
@pytest.mark.parametrize("schedule", ["polynomial", "friction:r=5", "strongly-convex:mu=0.3"])
@pytest.mark.parametrize("mass", [1, 0.5])
def test_the_observed_orders(integrator, order, schedule, mass):
    def end(**solver):
        settings = {"jac": True, "domain": "simplex", "schedule": schedule, "mass": mass}
        return cycloid.flow(objective(BOWL), BOWL_START, [1, 4], **settings, **solver).x[-1]

    exact = end(rtol=1e-13)
    coarse, fine = (abs(end(integrator=integrator, step=step) - exact).max() for step in (0.06, 0.03))
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.15)


def test_runge_kutta_loses_the_energy_that_the_leapfrog_keeps():
    def error(integrator, step):
        path = cycloid.flow(valley, [1, 1], np.arange(1, 1000, step), jac=True, integrator=integrator, step=step)
        hamiltonian, conjugate = path.energies()
        return abs(hamiltonian + conjugate)[-50:].max() / hamiltonian[-50:].mean()

    assert error("symplectic", 0.2) < 0.1 * error("runge-kutta", 0.8)


def test_the_variants_of_the_leapfrog_follow_the_flow():
    def path(schedule, integrator):
        return cycloid.flow(valley, [1, 1], np.arange(1, 5), jac=True, schedule=schedule, integrator=integrator).x

    for keys in ("variant=bjw", "pace=2"):
        close(path("polynomial:p=4", f"symplectic:step=0.002,{keys}"), path("polynomial:p=4", "adaptive"), 1e-4)


def test_time_adaptive_steps_and_looping_save_a_fast_schedule():
    fun, start = quadratic(CHAIN), np.ones(50)
    bare = "symplectic:variant=bjw,p=4,C=0.01,step=0.1,t0=1,restart=momentum"
    assert values(fun, start, bare, 2000).reason == "diverged"
    trace = values(fun, start, f"{bare},looping=true", 2000).trace.fun
    assert np.flatnonzero(trace > 1e-12 * trace[0])[-1] < 550
    paced, plain = (values(valley, [1, 1], f"symplectic:step=0.1{keys}", 500) for keys in (",p=4,pace=2", ""))
    assert paced.trace.fun[-1] == pytest.approx(plain.trace.fun[-1], rel=1e-2)


@pytest.mark.parametrize("n", [10, 100])
@pytest.mark.parametrize("name", ["quadratic", "log-sum-exp", "logistic"])
@pytest.mark.parametrize("domain", ["reals", "simplex"])
def test_symplectic_needs_no_tuning(n, name, domain):
    fun, start = hard_problems(n)[name], np.ones(n) / (n if domain == "simplex" else 1)
    least = cycloid.minimize(fun, start, jac=True, domain=domain, geometry="euclidean", tol=1e-13).fun
    for scale in (1e-6, 1, 1e6) if n == 10 else (1,):
        scaled = lambda x, scale=scale: [scale * part for part in fun(x)]  # noqa: E731
        result = cycloid.minimize(scaled, start, method="symplectic", jac=True, domain=domain)
        assert result.success
        assert result.fun / scale - least <= 1e-8 * (fun(start)[0] - least)


def test_symplectic_needs_a_tenth_of_the_gradients_of_gradient_descent():
    curvatures = np.geomspace(1e-4, 1, 50)
    trace = cycloid.minimize(quadratic(np.diag(curvatures)), np.ones(50), method="symplectic", jac=True).trace
    assert trace.fun[-1] <= 1e-8 * trace.fun[0]
    gradients = trace.njev[np.argmax(trace.fun <= 1e-8 * trace.fun[0])]
    assert 0.5 * curvatures @ (1 - curvatures) ** (2 * 10 * gradients) > 1e-8 * trace.fun[0]


def test_symplectic_solves_log_cosh_from_every_far_start():
    def fun(x):
        return np.logaddexp(x[0], -x[0]) - math.log(2), np.tanh(x)

    for start in np.geomspace(100, 1000, 40):
        result = cycloid.minimize(fun, [start], method="symplectic", jac=True)
        assert result.success
        assert result.fun < 1e-10


@pytest.mark.parametrize(
    "method",
    [
        "euler",
        "runge-kutta",
        "symplectic:order=4",
        "symplectic:p=4",
        "symplectic:mass=0.1",
        "symplectic:variant=bjw",
        "symplectic:variant=bjw-gradient",
        "symplectic:schedule=[exponential:c=1]",
        "symplectic:schedule=[strongly-convex:mu=0.01]",
    ],
)
def test_without_a_step_every_scheme_and_schedule_converges(method):
    result = cycloid.minimize(objective({"kind": "rosenbrock"}), [-1.2, 1], method=method, jac=True)
    assert result.success
    close(result.x, [1, 1], 1e-4)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("symplectic:order=3", {}, "order must be 2 or 4"),
        ("symplectic:p=0", {}, "p must be"),
        ("symplectic:p=3,schedule=friction", {}, "give them or a schedule"),
        ("symplectic:variant=bjw", {"domain": "orthant"}, "quadratic geometry"),
        ("symplectic:order=4,mass=0", {}, "mass above 0"),
        ("euler:step=-1", {}, "positive"),
        ("euler:t0=-1,step=1", {}, "not defined"),
        ("runge-kutta:order=4", {}, "unknown key"),
    ],
)
def test_what_a_scheme_lacks_is_said_before_the_first_step(method, settings, message):
    with pytest.raises(ValueError, match=message):
        cycloid.minimize(valley, [1, 1], method=method, jac=True, **settings)
