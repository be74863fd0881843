"""Whether success means what it says, over 2,000 seeded problems with known optima in awkward units."""

import warnings
from functools import partial

import numpy as np
from scipy import optimize
from units_cases import Case

import cycloid

SOLVERS = {"`auto`": cycloid.minimize, "L-BFGS-B": partial(optimize.minimize, method="L-BFGS-B")}


def outcome(case, minimize):
    result = case.solve(minimize, options={"maxfun": 20_000})
    return bool(result.success), bool(case.is_solved(result.x)), result.nfev


def main():
    warnings.simplefilter("ignore")
    cases = [Case(seed) for seed in range(2000)]
    print("| Values | Gradient | Solver | Problems | True success | False success | Failure | Median calls |")
    print("|---" * 8 + "|")
    for is_rounded in (False, True):
        for has_gradient in (True, False):
            chosen = [case for case in cases if (case.quantum > 0, case.has_gradient) == (is_rounded, has_gradient)]
            for name, minimize in SOLVERS.items():
                claimed, solved, calls = np.array([outcome(case, minimize) for case in chosen]).T
                counts = [len(chosen), claimed @ solved, claimed @ (1 - solved), np.sum(1 - claimed), np.median(calls)]
                kind = f"{'rounded' if is_rounded else 'smooth'} | {'yes' if has_gradient else 'no'} | {name}"
                print(f"| {kind} |", " | ".join(f"{count:.0f}" for count in counts), "|")


if __name__ == "__main__":
    main()
