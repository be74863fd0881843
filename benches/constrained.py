"""General constraints: calls on small CUTEst problems against SLSQP, and time on sparse ones against IPOPT.

python benches/constrained.py [small | sparse [SIZE ...]]
"""

import json
import resource
import subprocess
import sys
import time
import warnings

import constrained_sparse
import numpy as np
import scipy.optimize

import cycloid

SIZES = [1_000, 10_000, 100_000]
# trust-constr is stopped after this many seconds.
PATIENCE = 10
CALLS = 150


def small_run(problem, best, exact, solver):
    """Whether it succeeded at the best known value, its verdict, and the points taken to reach 1e-6 and to stop."""
    result = solver(**problem.arguments(exact))
    points, scale = list(problem.seen.values()), max(1, abs(best))
    near = (k for k, (f, _, c, _) in enumerate(points, 1) if f <= best + 1e-6 * scale and problem.violation(c) <= 1e-6)
    is_solved = result.success and result.fun <= best + 1e-5 * scale
    is_solved = is_solved and problem.violation(problem.at(result.x)[2]) <= 1e-6
    return is_solved, result.get("reason"), next(near, None), len(points)


def slsqp(**arguments):
    return scipy.optimize.minimize(**arguments, method="SLSQP", options={"ftol": 1e-10, "maxiter": 300})


def small():
    import constrained_cases

    if not constrained_cases.REFERENCE.exists():
        print(f"Skipped: there is no {constrained_cases.REFERENCE.name}.")
        return
    values = constrained_cases.best_values()
    problems = [constrained_cases.Problem(name) for name in values]
    print(f"| Derivatives | Solved of {len(values)} | By SLSQP | Called infeasible | Points to 1e-6 | Points to stop |")
    print("|---|---|---|---|---|---|")
    missed = []
    for exact in (True, False):
        ours, theirs = (
            [small_run(problem, values[problem.name], exact, solver) for problem in problems]
            for solver in (cycloid.minimize, slsqp)
        )
        both = list(zip(ours, theirs, strict=True))
        ratios = [a[2] / b[2] for a, b in both if a[2] and b[2]], [a[3] / b[3] for a, b in both if a[0] and b[0]]
        reach, stop = (np.exp(np.mean(np.log(ratio))) for ratio in ratios)
        counts = [
            sum(run[0] for run in ours),
            sum(run[0] for run in theirs),
            sum(run[1] == "infeasible" for run in ours),
        ]
        name = "Exact" if exact else "Differences"
        print(f"| {name} | {' | '.join(map(str, counts))} | {reach:.2f} × | {stop:.2f} × |", flush=True)
        unsolved = (f"{problem.name} ({run[1]})" for problem, run in zip(problems, ours, strict=True) if not run[0])
        missed.append(f"{name}, not solved: {', '.join(unsolved)}.")
    print("", *missed, sep="\n")


def ipopt(problem):
    """IPOPT on CasADi's expression graph, with exact Hessians. Making the graph is not timed."""
    import casadi

    x = casadi.MX.sym("x", problem.x0.size)

    def convert(matrix):
        return casadi.DM(matrix.tocsc())

    f = casadi.dot(x, 0.5 * (convert(problem.H) @ x) + problem.q) + problem.offset
    c = convert(problem.A) @ x + (problem.bend(x, convert) if problem.bend else 0)
    options = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes"}}
    solver, bounds = casadi.nlpsol("ipopt", "ipopt", {"x": x, "f": f, "g": c}, options), problem.bounds
    limits = {"lbg": problem.lower, "ubg": problem.upper} | ({"lbx": bounds.lb, "ubx": bounds.ub} if bounds else {})
    return lambda: (
        float(solver(x0=problem.x0, **limits)["f"]),
        solver.stats()["n_call_nlp_f"],
        solver.stats()["success"],
    )


def prepare(problem, solver):
    """A run that returns the value, the calls and whether it succeeded."""
    if solver == "IPOPT":
        return ipopt(problem)
    arguments = constrained_sparse.arguments(problem, hessians=solver != "cycloid, no Hessians")

    def run():
        if solver == "trust-constr":
            end = time.process_time() + PATIENCE
            late = {"callback": lambda *_: time.process_time() > end}
            result = scipy.optimize.minimize(**arguments, method=solver, **late)
        else:
            result = cycloid.minimize(**arguments, options={"maxfev": CALLS})
        return result.fun, result.nfev, bool(result.success)

    return run


def measure(name, n, solver):
    """One run in a process of its own, so that the peak of its memory can be read."""
    prepare(constrained_sparse.PROBLEMS[name](100), solver)
    run = prepare(constrained_sparse.PROBLEMS[name](int(n)), solver)
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    value, calls, success = run()
    seconds, memory = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(json.dumps({"value": value, "calls": calls, "success": success, "seconds": seconds, "MB": memory / 1024}))


def sparse(*sizes):
    solvers = ["cycloid", "IPOPT", "trust-constr", "cycloid, no Hessians"]
    print(f"| Problem | Variables | {' | '.join(solvers)} | cycloid's memory |\n" + "|---" * 7 + "|")
    for name in constrained_sparse.PROBLEMS:
        for n in map(int, sizes or SIZES):
            lines = [[sys.executable, __file__, "measure", name, str(n), solver] for solver in solvers]
            runs = [json.loads(subprocess.run(line, capture_output=True, check=True).stdout) for line in lines]
            cells = []
            for run in runs:
                error = abs(run["value"] / runs[0]["value"] - 1)
                remark = "" if run["success"] and error < 1e-6 else f", off by {error:.0e}"
                cells.append(f"{run['seconds']:.2g} s, {run['calls']} calls{remark}")
            print(f"| {name} | {n:,} | {' | '.join(cells)} | {runs[0]['MB']:.0f} MB |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"small": small, "sparse": sparse, "measure": measure}
    for part in sys.argv[1:2] or ["small", "sparse"]:
        parts[part](*sys.argv[2:])
