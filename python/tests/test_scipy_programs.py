"""The options, callbacks and fields that programs for SciPy use."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.optimize import OptimizeWarning, rosen, rosen_der

import cycloid

START = np.array([-0.5, 0.7])


def recorded(points, fun=rosen):
    return lambda x: (points.append(x.copy()), fun(x))[1]


@pytest.mark.parametrize("method", ["Nelder-Mead", "powell", "COBYLA", "COBYQA", cycloid.scipy_method])
def test_other_names_run_auto(method):
    assert_allclose(cycloid.minimize(rosen, START, method=method).x, cycloid.minimize(rosen, START).x, rtol=0)


@pytest.mark.parametrize("options", [{"adaptive": True}, {"rhobeg": 0.5}, {"no_such_option": 1}])
def test_tuning_only_warns(options):
    with pytest.warns(OptimizeWarning, match=next(iter(options))):
        assert cycloid.minimize(rosen, START, method="Powell", options=options).success


@pytest.mark.parametrize(("options", "step"), [({"eps": 1e-3}, 1e-3), ({"finite_diff_rel_step": 0.01}, 0.005)])
def test_the_step_of_differences_is_the_one_given(options, step):
    points = []
    result = cycloid.minimize(recorded(points), START, options=options)
    assert_allclose(points[1] - START, [step, 0])
    assert result.success
    assert_allclose(result.x, 1, atol=1e-4)


@pytest.mark.parametrize("eps", [1e-10, 1e-8, 1e-5, 0.05])
def test_no_step_spoils_the_answer(eps):
    result = cycloid.minimize(rosen, START, options={"eps": eps})
    assert result.success
    assert_allclose(result.x, 1, atol=1e-4)


def test_the_complex_step_is_exact_and_counted():
    points = []
    result = cycloid.minimize(recorded(points), START, jac="cs", options={"maxiter": 2.5})
    assert_allclose(result.jac, rosen_der(result.x), rtol=1e-13)
    assert (result.nfev, result.nit) == (len(points), 3)
    with pytest.raises(ValueError, match="stay complex"):
        cycloid.minimize(lambda x: abs(x[0]) ** 2, START, jac="cs")


def test_workers_take_the_differences():
    points, mapped, alone = [], [], cycloid.minimize(rosen, np.zeros(6))
    options = {"workers": lambda f, xs: map(f, mapped.extend(xs) or xs)}
    result = cycloid.minimize(recorded(points), np.zeros(6), options=options)
    assert len(mapped) > 0.6 * len(points)
    assert len(points) == result.nfev == alone.nfev
    assert_allclose(result.x, alone.x, rtol=0)


@pytest.mark.filterwarnings("ignore:os.fork", "ignore:.*use of fork")
def test_workers_may_be_a_number_of_processes():
    assert_allclose(cycloid.minimize(rosen, START, options={"workers": 2}).x, cycloid.minimize(rosen, START).x, rtol=0)


def test_every_iterate_is_returned():
    seen = []
    result = cycloid.minimize(rosen, START, jac=rosen_der, callback=seen.append, options={"return_all": True})
    assert_allclose(result.allvecs, [START, *seen])


def test_nan_is_no_bound():
    result = cycloid.minimize(rosen, START, bounds=np.array([(None, 0.5), (None, None)], dtype=float))
    assert_allclose(result.x, [0.5, 0.25], atol=1e-5)


def test_trust_constr_offers_its_state():
    states = []
    line = scipy.optimize.NonlinearConstraint(lambda x: x[0] ** 2 + x[1], 3, 3)
    cycloid.minimize(rosen, START, method="trust-constr", constraints=line, callback=lambda *both: states.append(both))
    for x, state in states:
        assert_allclose(state.constr_violation, abs(x[0] ** 2 + x[1] - 3), atol=1e-9)
    assert states[-1][1].nit == len(states)


def test_shgo_keeps_the_bounds():
    result = scipy.optimize.shgo(rosen, [(-1, 0.3), (-1, 1)], minimizer_kwargs={"method": cycloid.scipy_method})
    assert_allclose(result.x, [0.3, 0.09], atol=1e-4)


def test_a_loop_over_starts_survives_one_where_f_is_undefined():
    def fun(x):
        return x[0] - np.log(x[0]) if x[0] > 0 else np.inf

    results = [cycloid.minimize(fun, [start], method="L-BFGS-B") for start in (-1.0, 3.0)]
    assert [result.success for result in results] == [False, True]
    assert "not finite at the start" in repr(results[0])
    assert_allclose(min(results, key=lambda result: result.fun).x, 1, rtol=1e-3)


@pytest.mark.parametrize(
    "constraints",
    [
        (),
        scipy.optimize.LinearConstraint([[1, 1]], -1, 0.5),
        scipy.optimize.NonlinearConstraint(lambda x: x @ x, 0, 0.2),
        scipy.optimize.NonlinearConstraint(lambda x: x @ x, 0, 0.2, jac=lambda x: 2 * x),
    ],
)
def test_optimality_is_small_only_at_the_minimum(constraints):
    given = {"jac": rosen_der, "method": "trust-constr", "bounds": [(-1, 0.5), (-1, 1)], "constraints": constraints}
    assert cycloid.minimize(rosen, START, **given).optimality < 1e-3
    assert not cycloid.minimize(rosen, START, options={"maxiter": 1}, **given).optimality < 1e-2
