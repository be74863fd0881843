"""Methods, schedules and geometries of the user's own, in `minimize`, `solve` and `compare`."""

import numpy as np
import pytest
from scipy.optimize import OptimizeWarning

import cycloid

Q, CENTRE = np.array([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]]), np.array([0.2, 0.3, 0.5])
START = [0.6, 0.3, 0.1]


def bowl(x):
    return (x - CENTRE) @ Q @ (x - CENTRE) / 2, Q @ (x - CENTRE)


def run(method, steps=40, **keywords):
    options = {"maxiter": steps, "keep_iterates": True, "keep_states": True}
    return cycloid.minimize(bowl, START, jac=True, method=method, tol=0, options=options, **keywords)


class Nesterov(cycloid.Method):
    theoretical_slope = -2

    def start(self, problem, x):
        return x

    def step(self, problem, z, x, k):
        theta = 2 / (k + 2)
        z = problem.prox(z, problem.gradient(x + theta * (z - x)), 0.3 / theta)
        problem.note(step=0.3, dual=problem.geometry.gradient(z))
        return x + theta * (z - x), z


class Stepping(cycloid.Method):
    """Gradient descent, whose third step is what `mishap` makes of it."""

    def __init__(self, mishap):
        self.mishap = mishap

    def step(self, problem, state, x, k):
        following = problem.prox(x, problem.gradient(x), 0.3)
        return self.mishap(problem, following) if k == 2 else (following, None)


@pytest.mark.parametrize("domain", ["reals", "simplex"])
def test_nesterov_in_python_is_the_built_in_one(domain):
    own, ours = run(Nesterov(), domain=domain), run("nesterov:step=0.3", domain=domain)
    np.testing.assert_allclose(own.trace.x, ours.trace.x, atol=1e-13)
    np.testing.assert_allclose(own.trace.dual[1:], ours.trace.dual[1:], atol=1e-12)
    assert list(own.trace.cost) == list(ours.trace.cost) == list(range(41))
    assert own.njev == 40


def test_it_reaches_the_schedule():
    class Leapfrog(cycloid.Method):
        def start(self, problem, x):
            return problem.geometry.gradient(x), problem.gradient(x)

        def step(self, problem, state, x, k):
            (w, g), (a, middle, b), schedule = state, 0.1 * (k + np.array([0, 0.5, 1])), problem.schedule
            w = w - schedule.kick(a, middle) * g
            x = x - np.expm1(-schedule.drift(a, b)) * (problem.geometry.mirror(w) - x)
            g = problem.gradient(x)
            return x, (w - schedule.kick(middle, b) * g, g)

    own = run(Leapfrog(), domain="simplex", schedule="polynomial:p=3")
    np.testing.assert_allclose(own.trace.x, run("symplectic:p=3,step=0.1", domain="simplex").trace.x, atol=1e-12)
    assert own.nfev == 41


@pytest.mark.parametrize("hessp", [None, lambda x, v: Q @ v])
def test_it_reaches_hessian_products(hessp):
    class ConjugateGradients(cycloid.Method):
        def step(self, problem, last, x, k):
            g = problem.gradient(x)
            d = -g if last is None else -g + (g @ g) / (last[0] @ last[0]) * last[1]
            return x + (g @ g) / (d @ problem.hessp(x, d)) * d, (g, d)

    np.testing.assert_allclose(run(ConjugateGradients(), 3, hessp=hessp).x, CENTRE, atol=1e-7)


def test_it_solves_a_model_to_its_certificate():
    X = np.sin(np.arange(120.0).reshape(40, 3) ** 2)
    model = cycloid.models.Linear(X, X @ [1, -1, 0] + np.cos(np.arange(40)), l1=0.1)
    result = cycloid.solve(model, method=Stepping(lambda _, x: (x, None)))
    assert result.success
    assert result.fun == pytest.approx(cycloid.solve(model).fun, abs=1e-7)


@pytest.mark.parametrize(
    ("mishap", "kind", "words"),
    [
        (lambda _, x: 1 / 0, ZeroDivisionError, "division"),
        (lambda _, x: (x[:2], None), ValueError, "Stepping.step returned for k = 2 has the shape"),
        (lambda _, x: x, TypeError, "must return the pair"),
        (lambda _, x: (x - 1, None), ValueError, "outside the domain simplex"),
        (lambda problem, x: problem.gradient(-x), ValueError, "outside the domain simplex"),
    ],
)
def test_a_failure_is_clear_and_keeps_the_best_point(mishap, kind, words):
    with pytest.raises(kind, match=words) as caught:
        run(Stepping(mishap), domain="simplex")
    kept = caught.value.result
    assert (kept.reason, kept.nit, kept.success) == ("failed", 2, False)
    np.testing.assert_allclose(kept.x, run("gradient:step=0.3", 2, domain="simplex").x)


def test_a_geometry_is_not_euclidean_by_its_name():
    class Stretched(cycloid.Geometry):
        def value(self, x):
            return x @ x

        def gradient(self, x):
            return 2 * x

        def mirror(self, w):
            return w / 2

    Stretched.__name__ = "euclidean"
    with pytest.raises(ValueError, match=r"(?i)euclidean"):
        run("perturbed", geometry=Stretched())
    assert run("perturbed", geometry="euclidean").nit > 0


def test_a_comparison_goes_on_without_a_method_that_fails():
    methods = {"broken": Stepping(lambda _, x: 1 / 0), "sound": "gradient"}
    with pytest.warns(OptimizeWarning, match="Stepping failed.*ZeroDivisionError"):
        race = cycloid.compare(bowl, methods, START, jac=True)
    assert [row["reason"] for row in race.rows] == ["failed", "converged"]


def test_a_comparison_ends_with_an_objective_that_fails():
    def brittle(x):
        return bowl(x) if list(x) == START else 1 / 0

    with pytest.raises(ZeroDivisionError):
        cycloid.compare(brittle, [Nesterov()], START, jac=True)


def test_a_budget_ends_a_step_that_catches_everything():
    def stubborn(problem, x):
        while True:
            try:
                problem.value(x)
            except Exception:
                continue

    result = cycloid.minimize(bowl, START, jac=True, method=Stepping(stubborn), options={"maxfev": 20})
    assert (result.reason, result.nfev) == ("max-evaluations", 20)


def test_a_problem_is_of_no_use_after_its_run():
    kept = []
    run(Stepping(lambda problem, x: (x, kept.append(problem))))
    with pytest.raises(RuntimeError, match="only by start and step"):
        kept[0].value(CENTRE)


def test_an_attribute_named_step_is_pointed_out():
    method = Nesterov()
    method.step = 0.1
    with pytest.raises(TypeError, match="hides"):
        run(method)


def test_a_schedule_is_followed_or_refused():
    assert run("auto", schedule="polynomial:p=3").method.startswith("symplectic")
    for method in ("nesterov", "symplectic:p=2"):
        with pytest.raises(ValueError, match="takes no schedule"):
            run(method, schedule="polynomial:p=3")


def test_compare_varies_method_geometry_and_schedule():
    methods = {
        "mine": Nesterov(),
        "flat": {"method": "nesterov:step=0.3", "geometry": "euclidean"},
        "shared": "symplectic:step=0.1",
        "own": {"method": "symplectic:step=0.1", "schedule": "friction:r=5"},
    }
    race = cycloid.compare(
        bowl, methods, START, jac=True, domain="simplex", schedule="polynomial:p=3", tol=0, options={"maxiter": 40}
    )
    assert [row["theoretical_slope"] for row in race.rows] == [-2, -2, None, None]
    alone = [
        run("nesterov:step=0.3", domain="simplex"),
        run("nesterov:step=0.3", domain="simplex", geometry="euclidean"),
        run("symplectic:step=0.1,p=3", domain="simplex"),
        run("symplectic:step=0.1,schedule=[friction:r=5]", domain="simplex"),
    ]
    for result, right in zip(race.results.values(), alone, strict=True):
        np.testing.assert_allclose(result.trace.x, right.trace.x, atol=1e-13)


def test_a_geometry_declares_its_uniform_convexity():
    class Doubled(cycloid.Geometry):
        def value(self, x):
            return x @ x

        def gradient(self, x):
            return 2 * x

        def mirror(self, w):
            return w / 2

    class Declared(Doubled):
        def uniform_convexity(self, order):
            return 2 if order == 2 else None

    method = "rate-matching:p=2,step=0.3"
    np.testing.assert_allclose(run(method, geometry=Declared()).trace.x, run(method).trace.x, atol=1e-13)
    assert [run("nesterov", geometry=h).get("theoretical_slope") for h in (Declared(), Doubled())] == [-2, None]
    with pytest.raises(ValueError, match="uniform_convexity"):
        run(method, geometry=Doubled())
