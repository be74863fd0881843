"""The constrained CUTEst problems of a reference file, recorded as straight-line Python as in `cutest_cases`."""

import json
import marshal
import pickle
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from cutest_cases import CACHE, REAL, Dense, Symbol, define, s2mpj_tools, spell, zeros
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

REFERENCE = Path(__file__).parents[2] / "shared" / "reference" / "cutest-constrained.json"
INFINITE = 1e20


def best_values():
    return {problem["name"]: problem["f_best"] for problem in json.loads(REFERENCE.read_text())["problems"]}


def native_problem(name):
    source = str(Path(s2mpj_tools.__file__).parent / "src")
    sys.path += [source] * (source not in sys.path)
    return getattr(s2mpj_tools._import_native_problem(name), name)()


def interpret(native, x):
    """f, its gradient, c and its Jacobian, one after another."""
    values, jacobian = native.cJx(x.copy())
    parts = [*native.fgx(x.copy()), values, jacobian.toarray()]
    return [np.ravel(term)[0] for part in parts for term in np.ravel(part)]


def record(name, native, x0):
    lines = {}
    x = np.array([Symbol(lines, f"x[{i}]", value) for i, value in enumerate(x0)], dtype=object)
    library = sys.modules[type(native).evalgrsum.__module__]
    dense = {key: getattr(native, key).toarray().view(Dense) for key in ("A", "H") if hasattr(native, key)}
    scalar = {"to_scalar": lambda value: np.ravel(value)[0]}
    with (
        mock.patch("numpy.zeros", zeros),
        mock.patch.dict(vars(library), scalar, lil_matrix=lambda shape: zeros(shape).view(Dense)),
        mock.patch.dict(vars(sys.modules[type(native).__module__]), scalar),
        mock.patch.dict(vars(native), dense),
    ):
        outputs = ", ".join(map(spell, interpret(native, x)))
    body = "".join(f"    {variable} = {text}\n" for text, variable in lines.items())
    return compile(f"def recorded(x):\n{body}    return [{outputs}]\n", name, "exec")


def describe(name):
    native = native_problem(name)
    sides = [np.ravel(side).astype(float) for side in (native.xlower, native.xupper, native.clower, native.cupper)]
    sides = [np.where(abs(side) < INFINITE, side, np.copysign(np.inf, side)) for side in sides]
    x0 = np.clip(np.ravel(native.x0), *sides[:2])
    try:
        code, truth = record(name, native, x0), np.array(interpret(native, x0), dtype=float)
        np.testing.assert_allclose(define(code, REAL)(x0.tolist()), truth, rtol=1e-9, atol=1e-12 * abs(truth).max())
    except (AssertionError, ArithmeticError, AttributeError, TypeError, ValueError):
        code = None
    return x0, sides, np.isin(np.arange(native.m), getattr(native, "lincons", [])), marshal.dumps(code)


class Problem:
    """It keeps every point at which anything was evaluated, in `seen`."""

    def __init__(self, name):
        path = CACHE / f"{name}.constrained.{sys.implementation.cache_tag}"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(describe(name)))
        self.x0, sides, self.is_linear, code = pickle.loads(path.read_bytes())
        self.name, self.native, self.seen = name, None, {}
        self.bounds, (self.lower, self.upper) = Bounds(*sides[:2]), sides[2:]
        self.recorded = (code := marshal.loads(code)) and define(code, REAL)

    def numbers(self, x):
        try:
            if self.recorded:
                return self.recorded(x.tolist())
        except (ArithmeticError, ValueError):
            pass
        self.native = self.native or native_problem(self.name)
        try:
            return interpret(self.native, x)
        except (ArithmeticError, ValueError, TypeError):
            return [np.nan] * (x.size + 1) * (self.lower.size + 1)

    def at(self, x):
        """f, its gradient, c and its Jacobian."""
        if (key := x.tobytes()) not in self.seen:
            numbers, n, m = np.array(self.numbers(x), dtype=float), x.size, self.lower.size
            self.seen[key] = numbers[0], numbers[1 : n + 1], numbers[n + 1 :][:m], numbers[-m * n :].reshape(m, n)
        return self.seen[key]

    def violation(self, values):
        return np.maximum(self.lower - values, values - self.upper).max(initial=0)

    def arguments(self, exact):
        """Those of `minimize`. Equations and inequalities are apart, as SLSQP wants them."""
        _, _, values, jacobian = self.at(self.x0)
        offset, is_equation, constraints = values - jacobian @ self.x0, self.lower == self.upper, []
        for kind in (is_equation, ~is_equation):
            if (rows := kind & self.is_linear).any():
                constraints.append(LinearConstraint(jacobian[rows], *((self.lower, self.upper) - offset)[:, rows]))
            if (rows := kind & ~self.is_linear).any():
                fun, jac = (lambda x, part=part, rows=rows: self.at(x)[part][rows] for part in (2, 3))
                constraints.append(
                    NonlinearConstraint(fun, self.lower[rows], self.upper[rows], jac if exact else "2-point")
                )
        self.seen = {}
        gradient = (lambda x: self.at(x)[1].copy()) if exact else None
        arguments = {"fun": lambda x: self.at(x)[0], "x0": self.x0, "jac": gradient}
        return arguments | {"bounds": self.bounds, "constraints": constraints}
