"""The default method against SciPy on CUTEst and NIST, in calls of the function. Needs ../shared and optiprofiler.

With a path as its argument it also draws the performance profiles there.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from cutest_cases import Problem, other_names
from nist_cases import Regression
from scipy import optimize, stats

import cycloid

SHARED = Path(__file__).resolve().parents[2] / "shared"
BUDGET = 3000
LARGEST = 130
SCALES = {"f": 1.0, "f × 1e-6": 1e-6, "f × 1e6": 1e6}


class BudgetSpentError(Exception):
    pass


def history(solver, problem, x0=None, *, counts_hessians=False):
    """The lowest value after each call, or after each Hessian, of a solver that is told never to stop."""
    values, hessians = [], []

    def fun(x):
        if len(values) == BUDGET:
            raise BudgetSpentError
        value, gradient = problem.value_and_grad(x)
        values.append(value if np.isfinite(value) else np.inf)
        return value, gradient

    def hess(x):
        hessians.append(len(values))
        return problem.hessian(x)

    try:
        solver(fun, problem.x0 if x0 is None else x0, problem.bounds, hess if counts_hessians else None)
    except (BudgetSpentError, ValueError, np.linalg.LinAlgError):
        values.append(np.inf)
    lowest = np.minimum.accumulate(values)
    return lowest[np.array([*hessians[1:], len(values)]) - 1] if counts_hessians else lowest


def auto(fun, x0, bounds, hess):
    cycloid.minimize(fun, x0, jac=True, hess=hess, bounds=bounds, tol=0)


def scipy(fun, x0, bounds, hess):
    if hess:
        optimize.minimize(fun, x0, jac=True, hess=hess, method="trust-exact", options={"gtol": 0, "maxiter": BUDGET})
    else:
        optimize.minimize(fun, x0, jac=True, bounds=bounds, method="L-BFGS-B", options={"ftol": 0, "gtol": 0})


def cost(lowest, f0, best, tolerance):
    reached = np.flatnonzero(lowest - best <= tolerance * (f0 - best))
    return reached[0] + 1 if len(reached) else np.inf


def costs(problems, known, *, counts_hessians):
    """For each tolerance, an array of the two solvers' costs on each problem."""
    table = {1e-7: [], 1e-10: []}
    for problem in problems:
        runs = [history(solver, problem, counts_hessians=counts_hessians) for solver in (auto, scipy)]
        best = known.get(problem.name, min(run[-1] for run in runs))
        for tolerance, rows in table.items():
            rows.append([cost(run, problem.value_and_grad(problem.x0)[0], best, tolerance) for run in runs])
    return {tolerance: np.array(rows) for tolerance, rows in table.items()}


def summary(rows):
    both = rows[np.isfinite(rows).all(axis=1)]
    ours, theirs = np.isfinite(rows).sum(axis=0)
    wins, losses = (both[:, 0] < both[:, 1]).sum(), (both[:, 0] > both[:, 1]).sum()
    return f"{ours} / {theirs} | {stats.gmean(both[:, 0] / both[:, 1]):.2f} | {wins} / {losses}"


def verdict(minimize, problem, scale):
    """Whether a run at default settings claims success, and whether further descent confirms that it is done."""

    def scaled(x):
        value, gradient = problem.value_and_grad(x)
        return scale * value, scale * gradient

    result = minimize(scaled, problem.x0, jac=True, bounds=problem.bounds, options={"maxfun": 15_000})
    f0, fun = problem.value_and_grad(problem.x0)[0], result.fun / scale
    gain = fun - min(history(solver, problem, result.x)[-1] for solver in (auto, scipy))
    return bool(result.success), gain <= 1e-5 * min(f0 - fun, max(1, abs(fun)))


def lbfgsb(*arguments, **keywords):
    return optimize.minimize(*arguments, method="L-BFGS-B", **keywords)


def bfgs(*arguments, **keywords):
    return optimize.minimize(*arguments, method="BFGS", **keywords)


def print_costs(sets, known):
    print(
        "| Problems | Peer, cost | Accuracy | Solved: `auto` / peer | Ratio | Wins / losses |",
        "|---" * 6 + "|",
        sep="\n",
    )
    profiles = {}
    for label, problems in sets.items():
        free = [problem for problem in problems if problem.bounds is None]
        for chosen, peer in [(problems, "L-BFGS-B, calls"), (free, "trust-exact, Hessians")]:
            table = costs(chosen, known, counts_hessians=chosen is free)
            profiles[f"{len(chosen)} {label}", peer] = table[1e-7]
            for tolerance, rows in table.items():
                print(f"| {len(chosen)} {label} | {peer} | {tolerance:.0e} | {summary(rows)} |")
    return profiles


def print_verdicts(sets):
    print("\n| True success / false success / failure though done |", " | ".join(SCALES), "|\n" + "|---" * 4 + "|")
    for label, problems in sets.items():
        for name, minimize in {"`auto`": cycloid.minimize, "L-BFGS-B": lbfgsb}.items():
            verdicts = [[verdict(minimize, problem, scale) for problem in problems] for scale in SCALES.values()]
            kinds = [(True, True), (True, False), (False, True)]
            cells = [" / ".join(str(found.count(kind)) for kind in kinds) for found in verdicts]
            print(f"| {name}, {len(problems)} {label} |", " | ".join(cells), "|")


def print_nist():
    regressions = [Regression(path) for path in sorted((SHARED / "data" / "nist").glob("*.dat"))]
    print(
        "\n| NIST, 54 starts | Solved | Success claimed elsewhere | Median calls when solved |",
        "|---" * 4 + "|",
        sep="\n",
    )
    for name, minimize in {"`auto`": cycloid.minimize, "BFGS": bfgs, "L-BFGS-B": lbfgsb}.items():
        runs = [(case, minimize(case.value_and_grad, x0, jac=True)) for case in regressions for x0 in case.starts]
        solved = [run.nfev for case, run in runs if case.is_solved(run.fun)]
        elsewhere = sum(run.success and not case.is_solved(run.fun) for case, run in runs)
        print(f"| {name} | {len(solved)} | {elsewhere} | {np.median(solved):.0f} |")


def draw(profiles, path):
    """Dolan and Moré's profiles: the share of problems solved within a factor of the better solver's cost."""
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(2, 2, figsize=(8, 5.5), sharex=True, sharey=True, layout="constrained")
    factors = np.geomspace(1, 16, 100)
    for axis, ((label, peer), rows) in zip(axes.ravel(), profiles.items(), strict=True):
        ratios = rows / rows.min(axis=1, keepdims=True)
        for column, name in zip(ratios.T, ["cycloid auto", peer.split(",")[0]], strict=True):
            axis.semilogx(factors, (column[:, None] <= factors).mean(axis=0), base=2, label=name)
        axis.set(title=f"{label},{peer.split(',')[1]}", ylim=(0, 1), xlim=(1, 16))
        axis.set_xticks([1, 2, 4, 8, 16], ["1", "2", "4", "8", "16"])
        axis.legend(loc="lower right", frameon=False)
    figure.supxlabel("cost, as a multiple of the better solver's")
    figure.supylabel("share of problems solved to 1e-7")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    warnings.simplefilter("ignore")
    reference = json.loads((SHARED / "reference" / "cutest-tuning.json").read_text(encoding="utf-8"))
    known = {row["name"]: row["f_best"] for row in reference["problems"]}
    others = [Problem(name) for name in other_names(known, LARGEST)]
    sets = {"tuning problems": [Problem(name) for name in known], "other problems": others}
    profiles = print_costs(sets, known)
    print_verdicts(sets)
    print_nist()
    for path in sys.argv[1:]:
        draw(profiles, path)


if __name__ == "__main__":
    main()
