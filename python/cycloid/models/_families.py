"""The families of regression."""

from typing import Any

from ._regression import Regression

__all__ = ["Gamma", "Huber", "Linear", "Logistic", "NegativeBinomial", "Poisson", "Softmax", "Tweedie"]


class Linear(Regression):
    """Least squares, ridge, lasso and elastic net: the loss is ½(y − z)². See `Regression` for the arguments."""

    _loss = "linear"
    _has_ratios = False


class Logistic(Regression):
    """Two classes, of which the last in order is the positive one. See `Regression` for the arguments.

    With `trials`, y counts the successes of each row. A y of proportions takes its trials as `weights`.
    """

    _loss = "logistic"
    _classifies = True

    def __init__(self, X: Any, y: Any, *, trials: Any = None, **keywords: Any) -> None:
        self._trials = trials
        super().__init__(X, y, **keywords)


class Softmax(Regression):
    """Any number of classes, with a row of `coef` for each. See `Regression` for the arguments."""

    _loss = "softmax"
    _classifies = True


class Poisson(Regression):
    """Counts with a logarithmic link: the loss is eᶻ − yz. See `Regression` for the arguments."""

    _loss = "poisson"


class Gamma(Regression):
    """Positive amounts, such as costs, with the mean eᶻ and a spread in proportion to it. See `Regression`."""

    _loss = "gamma"


class Tweedie(Regression):
    """Amounts that may be 0, with the mean μ = eᶻ and a variance in proportion to μ^power. See `Regression`.

    `power` lies between 1 and 2.
    """

    _loss = "tweedie"

    def __init__(self, X: Any, y: Any, *, power: float = 1.5, **keywords: Any) -> None:
        self._give("power", power)
        super().__init__(X, y, **keywords)

    @property
    def power(self) -> float:
        """As it was given. Results have it too."""
        return self._setting


class NegativeBinomial(Regression):
    """Counts with the mean μ = eᶻ and the variance μ + alpha·μ². See `Regression` for the other arguments.

    Unless `alpha` is given, building the model finds it by maximum likelihood, which takes a few fits.
    """

    _loss = "negative-binomial"

    def __init__(self, X: Any, y: Any, *, alpha: float | None = None, **keywords: Any) -> None:
        self._give("alpha", alpha)
        super().__init__(X, y, **keywords)

    @property
    def alpha(self) -> float:
        """As given or as estimated. Results have it too."""
        return self._setting


class Huber(Regression):
    """Least squares for residuals within `delta`, and least absolute deviations beyond. See `Regression`.

    Unless `delta` is given, it is 1.345 robust standard deviations of the fit's own residuals, which takes a few fits.
    """

    _loss = "huber"
    _has_ratios = False

    def __init__(self, X: Any, y: Any, *, delta: float | None = None, **keywords: Any) -> None:
        self._give("delta", delta)
        super().__init__(X, y, **keywords)

    @property
    def delta(self) -> float:
        """As given or as estimated, in the target's units. Results have it too."""
        return self._setting
