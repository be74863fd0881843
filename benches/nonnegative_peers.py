"""The classical methods for the problems of `nonnegative_cases`, in NumPy. Each stops on the same certificate."""

import time
from collections.abc import Callable

import numpy as np
import scipy.optimize
from nonnegative_cases import Array
from numpy.typing import NDArray


def mixture_gap(matrix: Array, x: Array) -> float:
    """The certificate of any weights, after they are put on the simplex."""
    x = x.clip(0) / x.clip(0).sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.log((matrix.T @ (1 / (matrix @ x))).max() / matrix.shape[0]))


def mixture_lbfgsb(matrix: Array, tol: float) -> Array:
    """SciPy's L-BFGS-B on f(z) + Σz over the orthant, until the certificate holds or it can go no further."""
    rows, columns = matrix.shape
    best = [np.inf, np.ones(columns)]

    def objective(z: Array) -> tuple[float, Array]:
        means = np.maximum(matrix @ z / columns, 1e-300)
        pull = matrix.T @ (1 / means) / rows
        if (gap := np.log(pull.max() * z.sum() / columns)) < best[0]:
            best[:] = gap, z.copy()
        return columns * -np.log(means).mean() + z.sum(), 1 - pull

    def stop(intermediate_result: object) -> None:
        if best[0] <= tol:
            raise StopIteration

    bounds, options = scipy.optimize.Bounds(0, np.inf), {"ftol": 0, "gtol": 0, "maxiter": 5000}
    scipy.optimize.minimize(objective, np.ones(columns), jac=True, bounds=bounds, callback=stop, options=options)
    return best[1] / best[1].sum()


def design_gap(basis: Array, x: Array) -> float:
    return float(basis.shape[1] * np.log(variances(basis, x)[1].max() / basis.shape[1]))


def variances(basis: Array, x: Array) -> tuple[Array, Array]:
    """M⁻¹, and vᵀM⁻¹v for each candidate."""
    support = basis[x > 0]
    inverse = np.linalg.inv(support.T @ (x[x > 0, None] * support))
    return inverse, np.einsum("ij,ij->i", basis @ inverse, basis)


def kumar_yildirim(basis: Array) -> Array:
    """Equal weights on d well-spread candidates, the usual start of the exchange methods."""
    x = np.zeros(len(basis))
    x[scipy.linalg.qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]] = 1 / basis.shape[1]
    return x


def wolfe_atwood(candidates: Array, tol: float, seconds: float) -> Array:
    """Frank-Wolfe with away steps and rank-one updates (Todd, Minimum-Volume Ellipsoids, 2016)."""
    basis, d, deadline = np.linalg.qr(candidates)[0], candidates.shape[1], time.perf_counter() + seconds
    x = kumar_yildirim(basis)
    inverse, variance = variances(basis, x)
    while time.perf_counter() < deadline:
        support = np.flatnonzero(x)
        toward, away = variance.argmax(), support[variance[support].argmin()]
        if d * np.log(variance[toward] / d) <= tol:
            break
        j = toward if variance[toward] - d >= d - variance[away] else away
        step = max((variance[j] - d) / ((d - 1) * variance[j]), -x[j])
        solved = inverse @ basis[j]
        factor = step / (1 + step * variance[j])
        inverse = (1 + step) * (inverse - factor * np.outer(solved, solved))
        variance = (1 + step) * (variance - factor * (basis @ solved) ** 2)
        x[j] += step
        x /= 1 + step
    return x


def rex(candidates: Array, tol: float, seconds: float) -> Array:
    """The randomised exchange algorithm with γ = 4 (Harman, Filová and Richtárik, 2020)."""
    basis, d, deadline = np.linalg.qr(candidates)[0], candidates.shape[1], time.perf_counter() + seconds
    x, rng = kumar_yildirim(basis), np.random.default_rng(0)

    def exchange(u: int, v: int, must_empty: bool) -> bool:
        """Moves the best share from u to v. True if that empties one of them."""
        pair = basis[[u, v]]
        solved = pair @ inverse
        (du, duv), (_, dv) = (solved @ pair.T).tolist()
        share = min(x[u], max(-x[v], (dv - du) / (2 * max(du * dv - duv * duv, 1e-14))))
        empties = share in (x[u], -x[v])
        if share != 0 and (empties or not must_empty):
            x[u], x[v] = x[u] - share, x[v] + share
            determinant = (1 - share * du) * (1 + share * dv) + (share * duv) ** 2
            core = np.array([[-1 - share * dv, share * duv], [share * duv, 1 - share * du]]) * (share / determinant)
            inverse[:] -= solved.T @ core @ solved
        return empties

    while time.perf_counter() < deadline:
        inverse, variance = variances(basis, x)
        if d * np.log(variance.max() / d) <= tol:
            break
        support = np.flatnonzero(x)
        must_empty = exchange(support[variance[support].argmin()], variance.argmax(), False)
        sources = rng.permutation(np.flatnonzero(x)).tolist()
        for v in rng.permutation(np.argsort(-variance)[: 4 * d]).tolist():
            for u in sources:
                if u != v and x[u] + x[v] > 0:
                    exchange(u, v, must_empty)
    return x


def r_rho_r(effects: NDArray[np.complex128], counts: Array, tol: float, most: int) -> tuple[int, float]:
    """Hradil's iteration: the steps that it takes to the certificate, and its gap then."""
    levels, seen = effects.shape[1], counts > 0
    operator, shares = effects[seen].reshape(-1, levels**2).view(float), counts[seen] / counts.sum()
    state, step, gap = np.eye(levels, dtype=complex) / levels, 0, np.inf
    while step < most and gap > tol:
        pull = (shares / (operator @ state.ravel().view(float)) @ operator).view(complex).reshape(levels, levels)
        step, gap = step + 1, np.log(np.linalg.eigvalsh(pull)[-1])
        state = pull @ state @ pull
        state /= state.trace().real
    return step, float(gap)


def richardson_lucy(
    model: object, start: Array, sensitivity: Array, steps: int, visit: Callable[[Array], object]
) -> float:
    """The objective after so many steps on a model's own operator, with the division by Aᵀ1 that edges need."""
    x = start
    for _ in range(steps):
        x = x * (1 - model.value_and_grad(x, threads=1)[1] / sensitivity).clip(0)
        visit(x)
    return float(model.value_and_grad(x, threads=1)[0])
