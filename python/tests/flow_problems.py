"""The small problems on which the flow and its integrators are tested."""

import numpy as np

import cycloid

CURVATURES = np.array([1.0, 0.04])
BOWL = {"kind": "quadratic", "Q": [[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]], "c": [0.2, 0.3, 0.5]}
BOWL_START = [0.6, 0.3, 0.1]
LOGCOSH = {"kind": "logcosh", "A": [[1, 0], [0.6, 0.8], [0, 0.2]], "c": [1, -1]}


def valley(x):
    return 0.5 * x @ (CURVATURES * x), CURVATURES * x


def objective(problem):
    """The value and the gradient of a problem as the reference cases describe it."""
    c, matrix = np.array(problem.get("c", 0.0)), np.array(problem.get("Q", problem.get("A", 0.0)))
    return {
        "quadratic": lambda x: (0.5 * (x - c) @ matrix @ (x - c), matrix @ (x - c)),
        "logcosh": lambda x: (np.log(np.cosh(matrix @ (x - c))).sum(), matrix.T @ np.tanh(matrix @ (x - c))),
        "frobenius": lambda x: (0.5 * ((x - c) ** 2).sum(), x - c),
        "rosenbrock": lambda x: (
            100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2,
            np.array([-400 * x[0] * (x[1] - x[0] ** 2) - 2 * (1 - x[0]), 200 * (x[1] - x[0] ** 2)]),
        ),
    }[problem["kind"]]


def place(case):
    geometry = cycloid.Mahalanobis(case["M"]) if "M" in case else case["geometry"]
    return {"jac": True, "geometry": geometry, "domain": case["domain"], "bounds": case.get("bounds")}


def close(actual, expected, tolerance, name=""):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=name)
