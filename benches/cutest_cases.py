"""CUTEst problems from optiprofiler's copy of S2MPJ, made fast enough to benchmark on.

S2MPJ interprets a problem afresh at every call. Here its arithmetic is recorded once as straight-line Python, which is
checked against it at the start. Wherever a recorded branch goes the other way, or the arithmetic leaves the reals,
S2MPJ itself is asked.
"""

import contextlib
import csv
import marshal
import math
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from optiprofiler.problem_libs.s2mpj import s2mpj_load, s2mpj_tools

CACHE = Path(__file__).parent.parent / "target" / "cutest"
FUNCTIONS = {name: name for name in ["exp", "log", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"]} | {
    "arctan": "atan",
    "arcsin": "asin",
    "arccos": "acos",
}
REAL = vars(math)
COMPLEX = vars(np) | {"abs": lambda z: z * np.sign(np.real(z))}
STEP = 1e-60
# Fits to thousands of observations, which S2MPJ takes minutes to set up.
TOO_SLOW = ("DIAMON", "DMN", "FBRAIN", "SPECAN", "VESUVI")


class Symbol:
    """A number whose operations write themselves down."""

    def __init__(self, lines, text, value):
        self.lines, self.value = lines, value
        self.name = lines.setdefault(text, f"v{len(lines)}")

    def combine(self, sign, a, b):
        if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
            return NotImplemented
        if sign == "*" and (is_constant(a, 0) or is_constant(b, 0)):
            return 0.0
        if is_constant(b, 0 if sign in "+-" else 1) and sign in ("+", "-", "*", "/", "**"):
            return a
        if (sign == "+" and is_constant(a, 0)) or (sign == "*" and is_constant(a, 1)):
            return b
        values = [np.float64(getattr(term, "value", term)) for term in (a, b)]
        value = eval(f"a {sign} b", {"a": values[0], "b": values[1]})
        text = f"pow({spell(a)}, {spell(b)})" if sign == "**" else f"{spell(a)} {sign} {spell(b)}"
        if isinstance(value, np.bool_):
            self.lines.setdefault(f"branch({text}, {value})", f"v{len(self.lines)}")
            return bool(value)
        return Symbol(self.lines, text, value)

    def __neg__(self):
        return -1.0 * self

    def __pos__(self):
        return self

    def __abs__(self):
        return Symbol(self.lines, f"abs({self.name})", abs(self.value))


for method, sign in {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "**"}.items():
    setattr(Symbol, f"__{method}__", lambda a, b, sign=sign: a.combine(sign, a, b))
    setattr(Symbol, f"__r{method}__", lambda a, b, sign=sign: a.combine(sign, b, a))
for method, sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    setattr(Symbol, f"__{method}__", lambda a, b, sign=sign: a.combine(sign, a, b))
for method, name in FUNCTIONS.items():
    function = getattr(np, method)
    setattr(Symbol, method, lambda a, f=function, name=name: Symbol(a.lines, f"{name}({a.name})", f(a.value)))


def is_constant(term, value):
    return not isinstance(term, Symbol) and term == value


def spell(term):
    return term.name if isinstance(term, Symbol) else f"({float(term)!r})"


def branch(taken, recorded):
    if np.any(taken != recorded):
        raise ValueError


class Dense(np.ndarray):
    """Stands in for a sparse matrix, which cannot multiply symbols."""

    def __getitem__(self, index):
        return np.atleast_2d(super().__getitem__(index))

    def dot(self, x):
        return np.asarray(self).dot(x)

    def toarray(self):
        return np.asarray(self)


def zeros(shape, dtype=None):
    return np.full(shape, 0.0, dtype=object)


def record(name, native, x0):
    """The code of a function from x to f and its gradient."""
    lines = {}
    x = np.array([Symbol(lines, f"x[{i}]", value) for i, value in enumerate(x0)], dtype=object)
    library = sys.modules[type(native).evalgrsum.__module__]
    dense = {key: getattr(native, key).toarray().view(Dense) for key in ("A", "H") if hasattr(native, key)}
    with (
        mock.patch("numpy.zeros", zeros),
        mock.patch.dict(vars(library), to_scalar=lambda value: np.ravel(value)[0]),
        mock.patch.dict(vars(sys.modules[type(native).__module__]), to_scalar=lambda value: np.ravel(value)[0]),
        mock.patch.dict(vars(native), dense),
    ):
        parts = native.fgx(x)
    outputs = ", ".join(spell(np.ravel(term)[0]) for part in parts for term in np.ravel(part))
    body = "".join(f"    {variable} = {text}\n" for text, variable in lines.items())
    return compile(f"def recorded(x):\n{body}    return [{outputs}]\n", name, "exec")


class Problem:
    def __init__(self, name):
        natives = []
        importer = s2mpj_tools._import_native_problem

        def spy(base):
            make = getattr(importer(base), base)
            return mock.Mock(**{base: lambda *arguments: natives.append(make(*arguments)) or natives[-1]})

        with mock.patch.object(s2mpj_tools, "_import_native_problem", spy):
            self.slow = s2mpj_load(name)
        self.name, self.native = name, natives[0]
        lower, upper = self.slow.xl, self.slow.xu
        self.x0 = np.clip(self.slow.x0, lower, upper)
        self.bounds = list(zip(lower, upper, strict=True)) if np.isfinite([lower, upper]).any() else None
        code = self.load()
        self.real, self.complex = (code and define(code, names) for names in (REAL, COMPLEX))

    def interpret(self, x):
        try:
            return np.append(*self.native.fgx(x.copy()))
        except (ArithmeticError, ValueError, TypeError):
            return np.full(len(x) + 1, np.nan)

    def load(self):
        path = CACHE / f"{self.name}.{sys.implementation.cache_tag}"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            try:
                code = record(self.name, self.native, self.x0)
                recorded, truth = define(code, REAL)(self.x0.tolist()), self.interpret(self.x0)
                np.testing.assert_allclose(recorded, truth, rtol=1e-9, atol=1e-12 * np.abs(truth).max())
            except (AssertionError, ArithmeticError, AttributeError, TypeError, ValueError):
                code = None
            path.write_bytes(marshal.dumps(code))
        return marshal.loads(path.read_bytes())

    def value_and_grad(self, x):
        try:
            numbers = np.array(self.real(x.tolist())) if self.real else self.interpret(x)
        except (ArithmeticError, ValueError):
            numbers = self.interpret(x)
        return numbers[0], numbers[1:]

    def hessian(self, x):
        """The complex-step derivative of the gradient, which is exact to rounding."""
        with contextlib.suppress(ArithmeticError, TypeError, ValueError):
            rows = self.complex(list(x[:, None] + 1j * STEP * np.eye(len(x))))[1:]
            hessian = np.array([np.broadcast_to(np.imag(row), len(x)) for row in rows]) / STEP
            if np.isfinite(hessian).all():
                return (hessian + hessian.T) / 2
        return self.slow.hess(x)


def define(code, names):
    names = names | {"branch": branch}
    exec(code, names)
    return names["recorded"]


def other_names(known, largest):
    """Every other problem with no constraints but bounds, at its default size, if that is at most `largest`."""
    bases = {name.split("_")[0] for name in known}
    with (Path(s2mpj_tools.__file__).parent / "probinfo_python.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["ptype"] in "ub" and row["isfeasibility"] == "0"]
    names = [row["problem_name"] for row in rows if int(row["dim"]) <= largest]
    return [name for name in names if name not in bases and not name.startswith(TOO_SLOW)]
