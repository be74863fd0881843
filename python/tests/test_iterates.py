"""The first steps of the textbook methods against independently computed iterates."""

import numpy as np
import pytest

import cycloid

METHODS = ["gradient", "nesterov", "high-resolution", "relativistic", "taylor", "rate-matching"]


def derivatives(problem):
    centre = np.array(problem["c"], dtype=float)
    if problem["kind"] == "quadratic":
        q = np.array(problem["Q"], dtype=float)
        return lambda x: (x - centre) @ q @ (x - centre) / 2, lambda x: q @ (x - centre), lambda x: q
    a = np.array(problem["A"], dtype=float)
    return (
        lambda x: np.log(np.cosh(a @ (x - centre))).sum(),
        lambda x: a.T @ np.tanh(a @ (x - centre)),
        lambda x: a.T / np.cosh(a @ (x - centre)) ** 2 @ a,
    )


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("spells_constants", [True, False])
def test_textbook_iterates(reference, name, spells_constants):
    cases = [case for case in reference("dynamics")["iterates"] if case["method"].startswith(f"{name}:")]
    assert cases
    for case in cases:
        keys = [f"{key}={case[key]}" for key in ("N", "r", "b", "momentum", "delta") if key in case]
        method = ",".join([case["method"], *(keys if spells_constants else [])])
        fun, jac, hess = derivatives(case["problem"])
        options = {"maxiter": 8, "keep_iterates": True}
        space = {"domain": case["domain"], "geometry": case["geometry"]}
        trace = cycloid.minimize(fun, case["x0"], (), method, jac, hess, tol=0, options=options, **space).trace
        # The third derivative comes from differences, and subproblems above the second order from iteration.
        tolerance = 1e-7 if "p=4" in method else 1e-9 if "p=3" in method else 1e-12
        np.testing.assert_allclose(trace.x, case["x"], rtol=0, atol=tolerance, err_msg=method)
        np.testing.assert_allclose(trace.fun, case["fun"], rtol=0, atol=tolerance, err_msg=method)
