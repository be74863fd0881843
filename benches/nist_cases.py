"""NIST's nonlinear regressions with their certified answers, and derivatives by the complex step."""

import re

import numpy as np

STEP = 1e-60


class Regression:
    def __init__(self, path):
        text = path.read_text(encoding="ascii")
        self.name = path.stem
        model = re.search(r"^ *(y|log\[y\]) *=(.*?)\+ +e *$", text, re.DOTALL | re.MULTILINE)
        self.target, self.text = (
            " ".join(side.translate(str.maketrans("[]", "()")).split()) for side in model.groups()
        )
        self.formula = compile(self.text, self.name, "eval")
        table = np.array(re.findall(r"^ *b\d = *(\S+) +(\S+) +(\S+) +(\S+)", text, re.MULTILINE), dtype=float).T
        self.starts, self.values, self.errors = table[:2], table[2], table[3]
        self.certified = float(re.search(r"Residual Sum of Squares: *(\S+)", text)[1])
        y, *columns = np.loadtxt(text.splitlines()[60:]).T
        self.y = y if model[1] == "y" else np.log(y)
        self.columns = {"y": y} | dict(zip(["x"] if len(columns) == 1 else ["x1", "x2"], columns, strict=True))
        self.names = vars(np) | self.columns

    def residuals(self, b):
        return eval(self.formula, self.names, {f"b{i + 1}": value for i, value in enumerate(b)}) - self.y

    def jacobian(self, b):
        return self.residuals((b[:, None] + 1j * STEP * np.eye(len(b)))[:, :, None]).imag.T / STEP

    def value_and_grad(self, b):
        residuals = self.residuals(b)
        return residuals @ residuals, 2 * residuals @ self.jacobian(b)

    def is_solved(self, fun):
        # The certified sum of Lanczos1 is below the rounding of its data.
        return fun < 1e-20 if self.name == "Lanczos1" else abs(fun / self.certified - 1) <= 1e-4
