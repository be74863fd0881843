"""The flow, its geometries and its schedules, against reference values and closed forms."""

import csv
import json
import math
import warnings

import numpy as np
import pytest
from flow_problems import BOWL, BOWL_START, CURVATURES, LOGCOSH, close, objective, place, valley
from scipy.integrate import solve_ivp
from scipy.optimize import OptimizeWarning
from scipy.special import hyp0f1, j1

import cycloid

TIMES = np.linspace(0, 20, 41)
VALLEY_FORMULA = ["x^2/2 + 0.02*y^2", "--start", "x=1,y=1"]


def bessel(t, p=2, c=0.25):
    u = 2 * np.outer(np.asarray(t) ** (p / 2), np.sqrt(c * CURVATURES))
    return np.divide(2 * j1(u), u, out=np.ones_like(u), where=u > 0)


class Entropy(cycloid.Geometry):
    domain = "simplex"

    def value(self, x):
        return x @ np.log(x)

    def gradient(self, x):
        return np.log(x) + 1

    def mirror(self, w):
        return np.exp(w - w.max()) / np.exp(w - w.max()).sum()


@pytest.mark.filterwarnings("ignore:the schedule is not ideal")
def test_every_reference_flow_agrees(reference):
    cases = reference("dynamics")["flows"]
    assert len(cases) == 37
    for case in cases:
        settings = {key: case[key] for key in ("schedule", "mass", "v0")}
        path = cycloid.flow(objective(case["problem"]), case["x0"], case["t"], **settings, **place(case))
        for field in ("x", "v", "fun"):
            close(getattr(path, field), case[field], 1e-7, f"{case['name']}: {field}")
        if "x_star" in case:
            close(path.lyapunov(case["x_star"]), case["lyapunov"], 1e-7, case["name"])


@pytest.mark.parametrize(("p", "c"), [(1, 1), (2, 0.25), (3, 0.25), (4, 0.05), (0.5, 1), (2.5, 3)])
def test_quadratics_follow_the_bessel_function(p, c):
    path = cycloid.flow(valley, [1, 1], TIMES, jac=True, schedule=f"polynomial:p={p},C={c}")
    np.testing.assert_allclose(path.x, bessel(TIMES, p, c), rtol=0, atol=1e-8)


@pytest.mark.parametrize("mass", [3, 1, 0.3, 0.03, 0.021, 0.019, 1e-2, 1e-3, 1e-4, 1e-6, 1e-12, 1e-300, 0])
def test_any_mass_is_right_and_cheap(mass):
    path = cycloid.flow(valley, [1, 1], TIMES, jac=True, mass=mass)
    exposure = np.outer(TIMES**2 / 4, CURVATURES)
    if mass >= 1e-2:
        close(path.x, hyp0f1(1 + 1 / mass, -exposure / mass), 1e-8)
    else:
        # The series in the mass, whose next term is of order m².
        close(path.x, np.exp(-exposure) * (1 + mass * (exposure - exposure**2 / 2)), 1e-8 + 2 * mass**2)
    assert path.njev <= 20_000


def test_the_default_is_the_equation_of_su_boyd_and_candes():
    fun = objective(LOGCOSH)
    times, start, velocity = TIMES[2:], [4.0, 3.0], [0.5, -1.0]

    def equation(t, state):
        return np.r_[state[2:], -3 / t * state[2:] - fun(state[:2])[1]]

    peer = solve_ivp(equation, times[[0, -1]], start + velocity, "DOP853", times, rtol=1e-12, atol=1e-12)
    path = cycloid.flow(fun, start, times, jac=True, v0=velocity)
    close(np.c_[path.x, path.v], peer.y.T, 1e-8)


@pytest.mark.parametrize(("geometry", "domain"), [("euclidean", "reals"), ("entropy", "simplex"), ("burg", "orthant")])
def test_every_order_is_one_path_at_its_own_speed(geometry, domain):
    def path(times, schedule):
        return cycloid.flow(
            objective(BOWL), BOWL_START, times, jac=True, geometry=geometry, domain=domain, **schedule
        ).x

    for p, c in [(2, 1), (3, 0.1), (4, 0.05)]:
        times = TIMES / 4
        dilated = path(2 * math.sqrt(c) * times ** (p / 2), {})
        close(path(times, {"schedule": f"polynomial:p={p},C={c}"}), dilated, 1e-8)


@pytest.mark.parametrize("settings", [{}, {"domain": "simplex"}, {"geometry": "burg", "mass": 0.5}])
def test_the_action_is_stationary_on_the_flow_and_on_no_other_path(settings):
    t = np.linspace(1, 4, 301)
    path = cycloid.flow(objective(BOWL), BOWL_START, t, jac=True, **settings)
    angle, direction = np.pi * (t - 1) / 3, np.array([1.0, -0.4, -0.6])
    bump, slope = np.outer(np.sin(angle), direction), np.outer(np.cos(angle) * np.pi / 3, direction)

    def order(offset):
        actions = [
            path.mechanics.action(t, path.x + e * bump, path.v + e * slope) for e in offset + np.r_[0, 1e-4, 1e-3]
        ]
        return math.log10((actions[2] - actions[0]) / (actions[1] - actions[0]))

    assert order(0) == pytest.approx(2, abs=0.02)
    assert order(0.02) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_units_of_x_and_of_time_do_not_matter(scale):
    path = cycloid.flow(valley, [scale, scale], TIMES, jac=True)
    close(path.x / scale, bessel(TIMES), 1e-8)
    path = cycloid.flow(lambda x: [scale * part for part in valley(x)], [1, 1], TIMES / math.sqrt(scale), jac=True)
    close(path.x, bessel(TIMES), 1e-8)
    path = cycloid.flow(lambda x: valley(x - scale), [0, 0], TIMES, jac=True)
    close(1 - path.x / scale, bessel(TIMES), 1e-8)


def test_a_flow_from_the_minimiser_stays_there():
    for mass in (1, 1e-3, 0):
        assert not cycloid.flow(valley, [0, 0], TIMES, jac=True, mass=mass).x.any()


def test_flows_of_first_order_have_their_closed_forms():
    close(
        cycloid.flow(valley, [1, 1], TIMES, jac=True, dynamics="gradient").x, np.exp(-np.outer(TIMES, CURVATURES)), 1e-8
    )
    cost = np.array([0.3, 0.1, 0.2])
    path = cycloid.flow(lambda x: (cost @ x, cost), BOWL_START, TIMES, jac=True, domain="simplex", dynamics="mirror")
    weights = BOWL_START * np.exp(-np.outer(TIMES, cost))
    close(path.x, weights / weights.sum(axis=1, keepdims=True), 1e-8)
    path = cycloid.flow(lambda x: (x[0] ** 4 / 4, x**3), [1.0], TIMES, jac=True, dynamics="rescaled:p=4")
    close(path.x[:, 0], np.exp(-TIMES), 1e-8)
    # On a quadratic the rescaled flow arrives, at t = 2.
    path = cycloid.flow(lambda x: (x @ x / 2, x), [1.0], TIMES, jac=True, dynamics="rescaled:p=3")
    close(path.x[:, 0], np.maximum(1 - TIMES / 2, 0) ** 2, 1e-8)


@pytest.mark.parametrize("mass", [1, 1e-3])
@pytest.mark.parametrize(
    "schedule",
    [
        "alpha=log(3/t),beta=3*log(t/2)+log(2),gamma=3*log(t)",
        cycloid.Schedule(alpha="log(3/t)", beta="log(t^3/4)", gamma="3*log(t)"),
        cycloid.Schedule(
            alpha=lambda t: math.log(3 / t), beta=lambda t: math.log(t**3 / 4), gamma=lambda t: 3 * math.log(t)
        ),
        "polynomial:clock=t^1.5",
        cycloid.Schedule("polynomial:p=6").dilate(math.sqrt, lambda t: 0.5 / math.sqrt(t)),
        cycloid.Schedule("polynomial:p=1").dilate("t^2").dilate("t^1.5"),
    ],
)
def test_own_and_dilated_schedules_equal_the_named_one(schedule, mass):
    for integrator in ("adaptive", "symplectic:step=0.25"):
        own, named = (
            cycloid.flow(valley, [1, 1], TIMES[:11], jac=True, schedule=given, mass=mass, integrator=integrator)
            for given in (schedule, "polynomial:p=3")
        )
        assert own.warnings == []
        close(own.x, named.x, 1e-8)
        close(own.lyapunov([0, 0]), named.lyapunov([0, 0]), 1e-7)


def test_a_schedule_that_is_not_ideal_has_its_flow_and_says_what_fails():
    with pytest.warns(OptimizeWarning, match="gamma' = exp"):
        path = cycloid.flow(valley, [1, 1], TIMES, jac=True, schedule="alpha=0,beta=0,gamma=0")
    close(path.x, np.cos(np.outer(TIMES, np.sqrt(CURVATURES))), 1e-8)
    (violation,) = cycloid.Schedule(alpha="0", beta="t^2/6", gamma="t").check(0, 10)
    assert (violation.condition, violation.t) == ("beta", pytest.approx(3, rel=1e-5))
    assert cycloid.Schedule("friction:r=3").check(0, 10) == []
    assert [found.condition for found in cycloid.Schedule("friction:r=2.9").check(0, 10)] == ["beta"]


def test_an_own_geometry_equals_the_built_in_one():
    Entropy().check([BOWL_START, BOWL["c"], [0.1, 0.1, 0.8]])
    for mass in (1, 1e-3, 0):
        own = cycloid.flow(objective(BOWL), BOWL_START, TIMES, jac=True, geometry=Entropy(), mass=mass)
        built_in = cycloid.flow(objective(BOWL), BOWL_START, TIMES, jac=True, domain="simplex", mass=mass)
        close(np.c_[own.x, own.v], np.c_[built_in.x, built_in.v], 1e-7)
        close(own.lyapunov(BOWL["c"]), built_in.lyapunov(BOWL["c"]), 1e-7)
    for method in ("auto", "gradient", "nesterov", "symplectic"):
        result = cycloid.minimize(objective(BOWL), BOWL_START, method=method, jac=True, geometry=Entropy())
        assert result.success
        close(result.x, BOWL["c"], 1e-4)


def test_the_check_refuses_a_wrong_geometry():
    class Wrong(Entropy):
        def mirror(self, w):
            return super().mirror(2 * w)

    with pytest.raises(ValueError, match="does not invert"):
        Wrong().check([BOWL_START, BOWL["c"]])


def test_a_product_moves_its_blocks_independently():
    def both(x):
        (first, first_grad), (second, second_grad) = valley(x[:2]), objective(BOWL)(x[2:])
        return first + second, np.r_[first_grad, second_grad]

    geometry = cycloid.Product([(2, "euclidean"), (3, cycloid.NamedGeometry("burg", domain="simplex"))])
    path = cycloid.flow(both, [1, 1, *BOWL_START], TIMES, jac=True, geometry=geometry)
    alone = cycloid.flow(objective(BOWL), BOWL_START, TIMES, jac=True, geometry="burg", domain="simplex")
    close(path.x, np.c_[bessel(TIMES), alone.x], 1e-8)
    result = cycloid.minimize(both, [1, 1, *BOWL_START], jac=True, geometry=geometry)
    assert result.success
    close(result.x, [0, 0, *BOWL["c"]], 1e-4)


def test_complex_density_matrices_flow_to_their_target():
    target = np.array([[0.7, 0.2j], [-0.2j, 0.3]])
    fun = lambda x: (0.5 * np.sum(abs(x - target) ** 2), x - target)  # noqa: E731
    path = cycloid.flow(fun, np.eye(2, dtype=complex) / 2, [0, 100], jac=True, geometry="von-neumann", mass=0.1)
    close(path.x[-1], target, 1e-7)


@pytest.mark.parametrize("integrator", ["adaptive", "euler:step=3", "runge-kutta:step=3", "symplectic:step=3,order=4"])
@pytest.mark.parametrize("geometry", ["entropy", "burg", "euclidean"])
@pytest.mark.parametrize("mass", [1, 1e-3])
def test_f_is_never_called_outside_the_domain(integrator, geometry, mass):
    cost = np.array([5.0, 0.0, -5.0])

    def fun(x):
        assert x.min() >= 0
        assert abs(x.sum() - 1) < 1e-9
        return cost @ x, cost

    settings = {"domain": "simplex", "geometry": geometry, "integrator": integrator, "mass": mass}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OptimizeWarning)
        path = cycloid.flow(fun, BOWL_START, 5 * TIMES, jac=True, **settings)
    assert path.success or (integrator != "adaptive" and "shorten the step" in path.message)


def test_the_legendre_transform_links_the_lagrangian_and_the_hamiltonian():
    mechanics = cycloid.Mechanics(objective(BOWL), jac=True, domain="simplex", mass=0.5)
    x, v, t = np.array(BOWL_START), np.array([-0.1, 0.3, -0.2]), 1.5
    r = mechanics.momentum(x, v, t)
    close(mechanics.velocity(x, r, t), v, 1e-12)
    close(mechanics.hamiltonian(x, r, t), r @ v - mechanics.lagrangian(x, v, t), 1e-12)
    path = cycloid.flow(objective(BOWL), x, np.linspace(t, 6, 901), jac=True, domain="simplex", mass=0.5, v0=v)
    hamiltonian, conjugate = path.energies()
    close(hamiltonian[0], mechanics.hamiltonian(x, r, t), 1e-12)
    assert abs(hamiltonian + conjugate).max() < 1e-6 * np.ptp(hamiltonian)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"x0": [1, -1], "domain": "orthant"}, "orthant"),
        ({"x0": [1, 0], "domain": "simplex"}, "boundary"),
        ({"x0": [2, 0.5], "bounds": [(0, 1), (0, 1)]}, "box|bound"),
        ({"x0": [1, math.nan]}, "finite|NaN"),
        ({"t": [0, 2, 1]}, "times must increase"),
        ({"t": []}, "no times|empty"),
        ({"t": [0, math.inf]}, "finite"),
        ({"t": [-1, 1]}, "not defined from t = -1"),
        ({"geometry": "entropy", "domain": "reals"}, "does not fit"),
        ({"geometry": "hyperbolic"}, "choose one of"),
        ({"schedule": "polynomial:p=-1"}, "p must be"),
        ({"schedule": "alpha=log(2/t,beta=0,gamma=0"}, "brackets"),
        ({"schedule": "alpha=s,beta=0,gamma=0"}, "alpha"),
        ({"v0": [1, 0]}, "singular"),
        ({"v0": [1, 0], "t": [1, 2], "mass": 0}, "without mass"),
        ({"v0": [-9, 0], "t": [1, 2], "domain": "orthant"}, "out of the domain"),
        ({"mass": -1}, "mass"),
        ({"rtol": 0}, "rtol"),
        ({"integrator": "euler"}, "needs a step"),
        ({"integrator": "nesterov:step=0.1"}, "symplectic"),
        ({"integrator": "symplectic:variant=bjw", "step": 0.1, "domain": "orthant"}, "quadratic geometry"),
    ],
)
def test_bad_input_is_refused_by_its_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        cycloid.flow(valley, **{"x0": [1, 1], "t": TIMES, "jac": True, **settings})


@pytest.mark.parametrize(
    ("fun", "settings", "reason", "message"),
    [
        (lambda x: (-((x @ x) ** 2), -4 * (x @ x) * x), {}, "diverged", "blows up"),
        (lambda x: (-((x @ x) ** 2), -4 * (x @ x) * x), {"mass": 1e-3}, "diverged", "blows up"),
        (lambda x: (-x.sum(), -np.ones(2)), {"geometry": "burg"}, "diverged", "blows up|range of the geometry"),
        (lambda x: (x.sum() if x[0] > 0 else math.nan, np.ones(2)), {}, "diverged", "not finite"),
        (valley, {"schedule": "exponential:c=5"}, "max-evaluations", "would need about"),
        (valley, {"schedule": "polynomial:p=20"}, "max-evaluations", "would need about"),
        (valley, {"schedule": "polynomial:p=4", "integrator": "euler:step=0.1", "t": 2 * TIMES}, "diverged", "step"),
    ],
)
def test_a_hopeless_flow_ends_quickly_and_keeps_its_start(fun, settings, reason, message):
    with pytest.warns(OptimizeWarning, match=message):
        path = cycloid.flow(fun, [1, 1], **{"t": TIMES, "jac": True, **settings})
    assert (path.success, path.reason) == (False, reason)
    assert 2 <= len(path.t) == len(path.x) < len(TIMES)
    assert np.isfinite(path.x).all()
    assert path.nfev < 200_000


def test_exceptions_pass_through_and_an_interruption_keeps_the_path():
    def raising(error):
        def fun(x):
            if x[0] < 0:
                raise error
            return valley(x)

        return fun

    with pytest.raises(ZeroDivisionError):
        cycloid.flow(raising(ZeroDivisionError), [1, 1], TIMES, jac=True)
    with pytest.raises(KeyboardInterrupt) as interruption:
        cycloid.flow(raising(KeyboardInterrupt), [1, 1], TIMES, jac=True)
    path = interruption.value.result
    assert path.reason == "interrupted"
    assert len(path.t) > 4
    close(path.x, bessel(path.t), 1e-8)


def test_the_command_writes_the_flow(command, tmp_path):
    done = command("flow", *VALLEY_FORMULA, "--until", 20, "--points", 41, "--json", "--out", tmp_path / "flow.csv")
    result = json.loads(done.stdout)
    close(result["x"], bessel(TIMES), 1e-8)
    assert result["lyapunov"][0] == pytest.approx(1)
    assert np.diff(result["lyapunov"]).max() < 0
    header, *rows = csv.reader((tmp_path / "flow.csv").read_text().splitlines())
    assert header == ["t", "x", "y", "fun", "lyapunov", "dx/dt", "dy/dt"]
    assert (np.array(rows, float) == np.column_stack([result[key] for key in ("t", "x", "fun", "lyapunov", "v")])).all()


def test_the_command_follows_every_combination(command):
    flags = [
        "--mass",
        "1,0",
        "--schedule",
        "polynomial:p=3",
        "--schedule",
        "alpha=log(2/t),beta=2*log(t/2),gamma=2*log(t)",
    ]
    flows = json.loads(command("flow", *VALLEY_FORMULA, "--until", 5, *flags, "--json").stdout)["flows"]
    t = np.array(flows[0]["t"])
    expected = [
        bessel(t, 3),
        np.exp(-np.outer(t**3 / 4, CURVATURES)),
        bessel(t),
        np.exp(-np.outer(t**2 / 4, CURVATURES)),
    ]
    close([flow["x"] for flow in flows], expected, 1e-8)


def test_the_command_keeps_a_flow_that_blows_up_and_refuses_bad_input(command, tmp_path):
    done = command("flow", "-x^4", "--start", "x=1", "--until", 5, "--out", tmp_path / "flow.csv", status=1)
    assert "blows up" in done.stdout
    assert len((tmp_path / "flow.csv").read_text().splitlines()) > 100
    assert "--until" in command("flow", *VALLEY_FORMULA, "--until", -1, status=2).stderr
    assert (
        "^" in command("flow", *VALLEY_FORMULA, "--until", 1, "--schedule", "alpha=t+,beta=0,gamma=0", status=2).stderr
    )


@pytest.mark.parametrize("start", [0, 1])
def test_integrals_along_a_flow_do_not_depend_on_its_times(start):
    def spring(x):
        return 2 * x @ x, 4 * x

    v0 = [0.3] if start else None
    few, many = (cycloid.flow(spring, [1.0], np.linspace(start, 30, n), jac=True, v0=v0) for n in (3, 6001))
    assert few.action() == pytest.approx(many.mechanics.action(many.t, many.x, many.v), rel=1e-4)
    hamiltonian, conjugate = few.energies()
    assert abs(hamiltonian + conjugate).max() < 1e-5 * hamiltonian.max()
