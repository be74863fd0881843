"""Sparse constrained problems of any size, written once for NumPy and for CasADi's symbols."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint
from scipy.sparse import bmat, csr_matrix, diags, kronsum


@dataclass
class Problem:
    """Minimise ½xᵀHx + q·x + offset, with lower ≤ Ax + bend(x) ≤ upper, within the bounds."""

    H: csr_matrix
    q: np.ndarray
    A: csr_matrix
    lower: np.ndarray
    upper: np.ndarray
    x0: np.ndarray
    bounds: Bounds | None = None
    offset: float = 0.0
    bend: Callable | None = None
    bend_jacobian: Callable | None = None
    bend_hessian: Callable | None = None


def control(n):
    """Van der Pol's oscillator on [0, 10] by trapezoidal collocation: two states and a bounded control."""
    points = n // 3
    h, shape = 10 / (points - 1), (points - 1, points)
    change, mean = (diags(pair, [0, 1], shape, format="csr") for pair in ([-1.0, 1.0], [h / 2, h / 2]))
    A = bmat([[change - mean, mean, -mean], [-mean, change, None]], format="csr")
    spread, none = scipy.sparse.vstack([mean, csr_matrix(shape)], format="csr"), csr_matrix((points, points))
    lower, upper = np.repeat([-0.25, -np.inf, -1], points), np.repeat([np.inf, np.inf, 1], points)
    lower[[0, points]] = upper[[0, points]] = 0, 1

    def jacobian(z):
        a, b, _ = z.reshape(3, -1)
        return spread @ scipy.sparse.hstack([diags(b * b), diags(2 * a * b), none], format="csr")

    def hessian(z, multipliers):
        (a, b, _), weights = z.reshape(3, -1), 2 * (spread.T @ multipliers)
        mixed, empty = np.r_[weights * b, 0 * b], 0 * b
        return diags([mixed, np.r_[empty, weights * a, empty], mixed], [-points, 0, points], format="csr")

    H, zeros = diags(np.tile(2 * mean.T @ np.ones(points - 1), 3), format="csr"), np.zeros(A.shape[0])
    problem = Problem(H, np.zeros(3 * points), A, zeros, zeros, np.clip(0, lower, upper), Bounds(lower, upper))
    problem.bend = lambda z, convert: convert(spread) @ (z[:points] * z[points : 2 * points] ** 2)
    problem.bend_jacobian, problem.bend_hessian = jacobian, hessian
    return problem


def isotonic(n):
    """The rising sequence nearest to a noisy line."""
    seen = np.linspace(0, 1, n) + 0.3 * np.random.default_rng(0).normal(size=n)
    rising, H = diags([-1.0, 1.0], [0, 1], (n - 1, n), format="csr"), diags(np.full(n, 2.0), format="csr")
    return Problem(H, -2 * seen, rising, np.zeros(n - 1), np.full(n - 1, np.inf), np.zeros(n), offset=seen @ seen)


def obstacle(n):
    """A loaded membrane on the unit square, which rests on a wavy obstacle."""
    side = round(n**0.5)
    line, t = diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side)), np.arange(1, side + 1) / (side + 1)
    floor, n = np.outer(np.sin(3.2 * t), np.sin(3.3 * t)).ravel(), side * side
    load, identity = np.full(n, -1 / (side + 1) ** 2), scipy.sparse.identity(n, format="csr")
    return Problem(kronsum(line, line, format="csr"), load, identity, floor, np.full(n, np.inf), np.zeros(n))


def dense_row(n):
    """A smooth, bounded profile near given values, with a budget on one weighted sum of all of them."""
    rng = np.random.default_rng(0)
    H, prices = diags([-1.0, 3.0, -1.0], [-1, 0, 1], (n, n), format="csr"), rng.uniform(0.5, 2, n)
    budget = np.array([0.3 * n])
    return Problem(H, -rng.normal(0.5, 1, n), csr_matrix(prices), budget, budget, np.zeros(n), Bounds(0, 1))


PROBLEMS = {"control": control, "isotonic": isotonic, "obstacle": obstacle, "dense row": dense_row}


def arguments(problem, hessians):
    """Those of `minimize`."""
    H, q, A = problem.H, problem.q, problem.A
    constraint = LinearConstraint(A, problem.lower, problem.upper)
    if problem.bend:
        constraint = NonlinearConstraint(
            lambda x: A @ x + problem.bend(x, csr_matrix),
            problem.lower,
            problem.upper,
            jac=lambda x: A + problem.bend_jacobian(x),
            hess=problem.bend_hessian if hessians else None,
        )
    return {
        "fun": lambda x: x @ (0.5 * (H @ x) + q) + problem.offset,
        "x0": problem.x0,
        "jac": lambda x: H @ x + q,
        "hess": (lambda _: H) if hessians else None,
        "bounds": problem.bounds,
        "constraints": constraint,
    }
