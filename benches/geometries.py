"""Calls of the default method in named geometries and on manifolds, beside `nesterov` and pymanopt.

Each count is the calls of f until f − f* has fallen to 1e-8 of f₀ − f*, or to 1e-9 on a manifold.
"""

import numpy as np
from scipy import optimize

import cycloid

BUDGET = 20_000


class Cosh(cycloid.Geometry):
    """A geometry as a user would write it, with the three required functions alone."""

    def value(self, x):
        return np.cosh(x).sum()

    def gradient(self, x):
        return np.sinh(x)

    def mirror(self, w):
        return np.arcsinh(w)


def quadratic(rng, centre, condition):
    turn = np.linalg.qr(rng.normal(size=(centre.size,) * 2))[0]
    matrix = turn * np.geomspace(1, condition, centre.size) @ turn.T

    def fun(x):
        miss = (x - centre).ravel()
        return 1 + miss @ matrix @ miss / 2, (matrix @ miss).reshape(x.shape)

    return fun


def poisson(rng):
    matrix = rng.random((200, 50)) ** 4
    counts = rng.poisson(matrix @ rng.gamma(2, 20, 50))

    def fun(x):
        mean = matrix @ x
        return np.sum(mean - counts * np.log(mean)), (1 - counts / mean) @ matrix

    return fun, optimize.minimize(fun, np.ones(50), jac=True, bounds=[(0, None)] * 50, tol=1e-15).fun


def problems():
    """The name, function, start, least value and domain of each problem, and the geometries to name on it."""
    rng = np.random.default_rng(0)
    label, factor = "quadratic of condition 1e4", rng.normal(size=(6, 2))
    yield label, quadratic(rng, rng.normal(size=50), 1e4), np.zeros(50), 1, "reals", ["quartic", Cosh()]
    inside = quadratic(rng, rng.dirichlet(np.ones(50)), 1e4)
    yield label, inside, np.full(50, 0.02), 1, "simplex", ["entropy", "burg"]
    fun, least = poisson(rng)
    yield "Poisson likelihood", fun, np.ones(50), least, "orthant", ["entropy", "burg"]
    low_rank = quadratic(rng, factor @ factor.T / np.sum(factor**2), 1e3)
    yield "quadratic, least at rank 2", low_rank, np.eye(6) / 6, 1, "spectraplex", ["von-neumann"]
    yield "quadratic, least at rank 2", low_rank, np.eye(6) / 6, 1, "psd", ["log-det"]


def first_reached(values, goal):
    reached = np.flatnonzero(np.array(values) <= goal)
    return f"{reached[0] + 1}" if len(reached) else f"over {len(values)}"


def calls(fun, x0, goal, **keywords):
    values = []

    def watched(x):
        value, gradient = fun(x)
        values.append(value)
        return value, gradient

    def stop(_):
        if values[-1] <= goal:
            raise StopIteration

    cycloid.minimize(watched, x0, jac=True, tol=0, callback=stop, options={"maxfev": BUDGET}, **keywords)
    return first_reached(values, goal)


def print_geometries():
    print("| Problem | Domain | Geometry | `auto`, none named | `auto` | `nesterov` |\n" + "|---" * 6 + "|")
    for name, fun, x0, least, domain, geometries in problems():
        goal = least + 1e-8 * (fun(x0)[0] - least)
        plain = calls(fun, x0, goal, domain=domain)
        for geometry in geometries:
            named = [calls(fun, x0, goal, domain=domain, geometry=geometry, method=m) for m in ("auto", "nesterov")]
            label = geometry if isinstance(geometry, str) else "Σ cosh x, in Python"
            print(f"| {name} | {domain} | {label} | {plain} |", " | ".join(named), "|")


def brockett(seed, rows, columns):
    """tr(XᵀAXN), a start, and the least value, which pairs the least eigenvalues of A with the greatest weights."""
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(rows, rows))
    matrix, weights = (matrix + matrix.T) / 2, np.arange(columns, 0.0, -1)

    def fun(x):
        pull = matrix @ x * weights
        return np.sum(x * pull), 2 * pull

    return fun, np.linalg.qr(rng.normal(size=(rows, columns)))[0], np.linalg.eigvalsh(matrix)[:columns] @ weights


def pymanopt_calls(fun, x0, goal):
    """Its values only. It takes a gradient in each iteration besides."""
    import pymanopt

    values, manifold = [], pymanopt.manifolds.Stiefel(*x0.shape)

    @pymanopt.function.numpy(manifold)
    def cost(x):
        values.append(fun(x)[0])
        return values[-1]

    problem = pymanopt.Problem(
        manifold, cost, euclidean_gradient=pymanopt.function.numpy(manifold)(lambda x: fun(x)[1])
    )
    settings = {"max_iterations": 2000, "max_cost_evaluations": BUDGET, "min_gradient_norm": 1e-7, "verbosity": 0}
    pymanopt.optimizers.ConjugateGradient(**settings).run(problem, initial_point=x0)
    return first_reached(values, goal)


def print_manifolds():
    methods = ["auto", "nesterov", "symplectic"]
    print("\n| Brockett's cost | Seed |", " | ".join(f"`{m}`" for m in methods), "| pymanopt |\n" + "|---" * 6 + "|")
    for columns, seed in [(5, 0), (5, 1), (5, 2), (5, 3), (1, 0)]:
        fun, x0, least = brockett(seed, 200, columns)
        goal, domain = least + 1e-9 * (fun(x0)[0] - least), "stiefel" if columns > 1 else "sphere"
        counts = [calls(fun, x0, goal, domain=domain, method=method) for method in methods]
        print(f"| {domain}, 200 × {columns} | {seed} |", " | ".join(counts), f"| {pymanopt_calls(fun, x0, goal)} |")


if __name__ == "__main__":
    print_geometries()
    print_manifolds()
