"""Seeded problems with a known least value, in awkward units."""

import numpy as np

SHAPES = ["quadratic", "quartic", "log-cosh", "exponential", "valley"]
STARTS = ["zero", "tiny", "near"]


def profile(shape, r):
    """A function of the residuals r that is 0 at 0 and positive elsewhere, and its gradient."""
    if shape == "quartic":
        return r @ r + np.sum(r**4), 2 * r + 4 * r**3
    if shape == "log-cosh":
        return np.sum(np.logaddexp(r, -r) - np.log(2)), np.tanh(r)
    if shape == "exponential":
        return np.sum(np.expm1(r) - r), np.expm1(r)
    return r @ r, 2 * r


def valley(e):
    """A curved valley whose only stationary point is 0."""
    bend = e[1:] - 0.5 * e[0] ** 2
    return e[0] ** 2 + 30 * bend @ bend, np.r_[2 * e[0] - 60 * e[0] * bend.sum(), 60 * bend]


class Case:
    """f = offset + scale·φ((x − origin)/units − centre), perhaps rounded, perhaps with bounds that press on it."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        n = rng.choice([1, 2, 3, 4, 6, 10, 20], p=[0.05, 0.25, 0.25, 0.15, 0.15, 0.1, 0.05])
        self.shape, self.start = rng.choice(SHAPES), rng.choice(STARTS)
        self.has_gradient = rng.random() < 0.5
        self.units = 10 ** (rng.uniform(-15, 15, n) * (rng.random(n) < rng.choice([0.3, 1])))
        self.matrix = rng.normal(size=(3 * n, n)) / np.sqrt(n) if rng.random() < 0.7 else np.eye(n)
        self.centre = rng.uniform(0.5, 2, n) * rng.choice([-1, 1], n)
        self.scale = 10 ** rng.uniform(-10, 10) if rng.random() < 0.5 else 1.0
        self.offset = self.scale * rng.choice([0, 1, -1]) * 10 ** rng.uniform(0, 7)
        far = (self.start == "near") * (rng.random(n) < 0.5)
        self.origin = far * self.units * 10 ** rng.uniform(2, 9, n)
        begin = {"zero": 0.0, "tiny": 10 ** rng.uniform(-40, -10, n), "near": rng.uniform(-1, 1, n)}[self.start]
        self.x0 = self.origin + self.units * begin
        self.bounds, self.tilt = None, np.zeros(n)
        if rng.random() < 0.4:
            # A bound passes through the optimum, and the tilt is its multiplier.
            binds = (rng.random(n) < 0.3) & (self.shape != "valley")
            lower = np.where(binds & (self.centre < 0), self.centre, -rng.choice([3, np.inf], n))
            upper = np.where(binds & (self.centre > 0), self.centre, rng.choice([3, np.inf], n))
            self.tilt = -np.sign(self.centre) * binds * rng.uniform(0.1, 1, n)
            self.bounds = np.column_stack([self.origin + self.units * side for side in (lower, upper)])
            self.x0 = np.clip(self.x0, *self.bounds.T)
        self.fall = self.excess(self.x0)[0]
        self.quantum = self.fall * 10 ** rng.uniform(-9, -3) if rng.random() < 0.2 else 0.0

    def excess(self, x):
        """f − f* before rounding, and the gradient."""
        e = (x - self.origin) / self.units - self.centre
        if self.shape == "valley":
            value, slope = valley(e)
        else:
            value, slope = profile(self.shape, self.matrix @ e)
            slope = slope @ self.matrix
        return self.scale * (value + self.tilt @ e), self.scale * (slope + self.tilt) / self.units

    def __call__(self, x):
        with np.errstate(all="ignore"):
            value, gradient = self.excess(x)
            value = self.offset + (np.round(value / self.quantum) * self.quantum if self.quantum else value)
        return (value, gradient) if self.has_gradient else value

    def is_solved(self, x):
        """Whether what is left is below a millionth of the fall, or is lost in a few steps of the rounding."""
        return self.excess(x)[0] <= 1e-6 * self.fall + 3 * self.quantum + 1e-14 * abs(self.offset)

    def solve(self, minimize, **keywords):
        return minimize(self, self.x0, jac=self.has_gradient or None, bounds=self.bounds, **keywords)
