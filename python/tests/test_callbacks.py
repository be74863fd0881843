"""Nothing that a user's function does can corrupt a solve, and Ctrl-C loses no work."""

import os
import subprocess
import sys
import textwrap
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der, rosen_hess

import cycloid

START = np.array([-1.2, 1.0, 0.5])
HONEST = {"fun": rosen, "jac": rosen_der, "hess": rosen_hess, "callback": lambda x: None}


def minimize(**replaced):
    return cycloid.minimize(x0=START, **{**HONEST, **replaced})


def failing(function, error, calls):
    left = iter(range(calls))

    def fail_later(x):
        if next(left, None) is None:
            raise error
        return function(x)

    return fail_later


def assert_same_run(result, expected):
    assert_array_equal(result.x, expected.x)
    assert (result.nfev, result.reason) == (expected.nfev, expected.reason)


@pytest.mark.parametrize("role", HONEST)
@pytest.mark.parametrize("calls", [0, 4])
@pytest.mark.parametrize("kind", [ZeroDivisionError, SystemExit])
def test_an_exception_passes_through_unchanged(role, calls, kind):
    error = kind("mine")
    with pytest.raises(kind) as caught:
        minimize(**{role: failing(HONEST[role], error, calls)})
    assert caught.value is error
    assert traceback.extract_tb(error.__traceback__)[-1].name == "fail_later"


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"fun": lambda x: None}, TypeError, "value of fun.*None"),
        ({"fun": lambda x: "1.0"}, TypeError, "value of fun.*text"),
        ({"fun": lambda x: 1j}, TypeError, "value of fun.*complex"),
        ({"fun": lambda x: x}, ValueError, r"\(3,\), but one number"),
        ({"fun": lambda x: (1.0, x)}, ValueError, "jac=True"),
        ({"fun": lambda x: np.nan}, ValueError, "start"),
        ({"jac": True}, TypeError, "pair"),
        ({"jac": lambda x: None}, TypeError, "gradient.*None"),
        ({"jac": lambda x: x[:2]}, ValueError, r"gradient has the shape \(2,\), but \(3,\)"),
        ({"jac": lambda x: 1.0}, ValueError, "gradient has the shape"),
        ({"jac": lambda x: x + 0j}, TypeError, "gradient.*complex"),
        ({"hess": lambda x: np.eye(2)}, ValueError, r"hess has the shape \(2, 2\)"),
    ],
)
def test_a_wrong_return_value_is_named(keywords, error, words):
    with pytest.raises(error, match=words):
        minimize(**keywords)


def test_a_transposed_gradient_is_refused():
    with pytest.raises(ValueError, match=r"\(3, 2\), but \(2, 3\)"):
        cycloid.minimize(lambda x: (np.sum(x**2), 2 * x.T), np.ones((2, 3)), jac=True)


def unaligned(grad):
    return np.frombuffer(b"\0" + grad.tobytes(), offset=1)


@pytest.mark.parametrize(
    "form", [list, tuple, unaligned, lambda g: g[:, None], lambda g: np.repeat(g, 2)[::2], lambda g: g.astype(">f8")]
)
def test_any_array_will_do_as_a_gradient(form):
    assert_same_run(minimize(jac=lambda x: form(rosen_der(x))), minimize())


@pytest.mark.parametrize("role", HONEST)
def test_a_function_may_ruin_its_argument(role):
    def vandal(x):
        value = HONEST[role](x)
        x[:] = np.nan
        return value

    assert_same_run(minimize(**{role: vandal}), minimize())
    assert_array_equal(START, [-1.2, 1.0, 0.5])


def test_a_function_may_keep_its_argument():
    kept = []
    minimize(fun=lambda x: kept.append((x, x.copy())) or rosen(x))
    assert_array_equal(*zip(*kept, strict=True))


def test_a_function_may_reuse_its_gradient_buffer():
    buffer = np.empty(3)

    def jac(x):
        buffer[:] = rosen_der(x)
        return buffer

    result = minimize(jac=jac, hess=None)
    assert_same_run(result, minimize(hess=None))
    assert not np.shares_memory(result.jac, buffer)


def test_a_function_may_call_minimize():
    def profile(a):
        return cycloid.minimize(lambda b: (b[0] - a[0]) ** 2 + (b[0] - 3) ** 2, [0.0], tol=1e-14).fun

    assert_allclose(cycloid.minimize(profile, [0.0]).x, 3, atol=1e-3)


@pytest.mark.parametrize("wrong", [lambda x: -rosen_der(x), lambda x: rosen_der(x) + np.array([0, 5, 0])])
def test_a_wrong_gradient_is_diagnosed(wrong):
    result = minimize(jac=wrong, hess=None)
    assert not result.success
    assert "gradient" in result.message


@pytest.mark.parametrize("role", HONEST)
def test_ctrl_c_inside_a_function_keeps_the_best_point(role):
    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(**{role: failing(HONEST[role], KeyboardInterrupt(), 5)})
    best = caught.value.result
    assert (best.success, best.reason) == (False, "interrupted")
    assert best.fun == rosen(best.x) < rosen(START)


def test_ctrl_c_before_any_value():
    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(fun=failing(rosen, KeyboardInterrupt(), 0))
    assert caught.value.result is None or np.array_equal(caught.value.result.x, START)


def logistic_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 20))
    return cycloid.models.Logistic(X, X[:, 0] + rng.logistic(size=len(X)) > 0, l2=1e-3)


def run_python(program):
    """In a process of its own, since signals and `fork` would disturb the other tests."""
    prelude = f"import sys; sys.path.append({os.path.dirname(__file__)!r})\nfrom test_callbacks import *\n"
    done = subprocess.run([sys.executable, "-c", prelude + textwrap.dedent(program)], capture_output=True, timeout=100)
    assert done.returncode == 0, done.stderr.decode()


def test_ctrl_c_reaches_native_work_while_other_threads_run():
    run_python("""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = logistic_model()
        with pytest.raises(KeyboardInterrupt) as caught:
            # The timer is a Python thread, so it fires only if the solve has released the interpreter.
            threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
            cycloid.solve(model, method="gradient:step=1e-6", tol=0, options={"maxiter": 10**9})
        best = caught.value.result
        assert best.reason == "interrupted" and best.fun < best.trace.fun[0] and best.coef.shape == (20,)
    """)


def test_solves_in_several_threads_at_once():
    model = logistic_model()
    jobs = [minimize, lambda: cycloid.solve(model)]
    expected = [job() for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        for index, result in enumerate(pool.map(lambda job: job(), jobs * 6)):
            assert_same_run(result, expected[index % 2])
        values = set(pool.map(lambda _: model.value_and_grad(expected[1].x)[0], range(40)))
    assert len(values) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threaded_solves_after_fork():
    run_python("""
        import signal
        model = logistic_model()
        before = cycloid.solve(model, options={"threads": 2})
        value = model.value_and_grad(before.x, threads=2)[0]
        if os.fork() == 0:
            signal.alarm(60)
            assert_same_run(cycloid.solve(model, options={"threads": 2}), before)
            assert model.value_and_grad(before.x, threads=2)[0] == value
            os._exit(0)
        assert os.wait()[1] == 0
    """)
