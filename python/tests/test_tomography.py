"""Tomography recovers the state that made the counts, whatever the effects."""

import itertools
import warnings
from functools import reduce

import numpy as np
import pytest
from scipy.optimize import OptimizeWarning

import cycloid
from cycloid.models import Tomography

H, V, D, A, R, L = np.array([[1, 0], [0, 1], [1, 1], [1, -1], [1, 1j], [1, -1j]]) / np.sqrt([1, 1, 2, 2, 2, 2])[:, None]


def projectors(vectors):
    return np.array([np.outer(vector, np.conj(vector)) for vector in vectors])


def products(vectors, qubits):
    return projectors([reduce(np.kron, factors) for factors in itertools.product(vectors, repeat=qubits)])


def random_state(rng, levels, rank):
    root = rng.normal(size=(levels, rank, 2)) @ [1, 1j]
    return root @ root.conj().T / np.linalg.norm(root) ** 2


def chances(effects, state):
    return np.einsum("kij,ji->k", effects, state).real.clip(0)


def distance(effects, counts, state):
    result = cycloid.solve(Tomography(effects, counts))
    assert result.success, result.message
    return abs(np.linalg.eigvalsh(result.x - state)).sum() / 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(6))
def test_effects_of_any_sum_give_the_state(seed):
    rng = np.random.default_rng(seed)
    uneven = projectors(rng.normal(size=(20, 3, 2)) @ [1, 1j]) * rng.lognormal(0, 1, (20, 1, 1))
    for effects in products([H, V, D, R], 1), products([H, V, D, R], 2), products([H, V, D, R], 3), uneven:
        levels = effects.shape[1]
        state = np.eye(levels) / levels if seed == 0 else random_state(rng, levels, min(seed, levels))
        assert distance(effects, rng.poisson(1e7 * chances(effects, state)), state) < 0.01


@pytest.mark.filterwarnings("error")
def test_enough_counts_make_up_for_nearly_dependent_effects():
    rng = np.random.default_rng(0)
    effects, state = projectors([H, V, D, np.array([1, np.exp(0.05j)]) / 2**0.5]), random_state(rng, 2, 2)
    assert distance(effects, rng.poisson(1e8 * chances(effects, state)), state) < 0.02


def test_bases_may_have_unequal_shots_and_leave_out_what_was_never_seen():
    bases = list(itertools.product([(H, V), (D, A), (R, L)], repeat=2))
    effects = projectors([np.kron(a, b) for first, second in bases for a in first for b in second])
    bell = projectors([np.array([1, 0, 0, 1]) / 2**0.5])[0]
    counts = np.round(np.repeat([1e3, 5e4, 1e3, 2e4, 1e3, 1e3, 1e3, 1e3, 1e3], 4) * chances(effects, bell))
    assert distance(effects, counts, bell) < 1e-3
    with pytest.warns(OptimizeWarning, match="never seen are left out"):
        assert distance(effects[counts > 0], counts[counts > 0], bell) < 1e-3


def test_single_shots_in_random_bases():
    rng = np.random.default_rng(0)
    state = 0.9 * random_state(rng, 2, 1) + 0.05 * np.eye(2)
    first = projectors(np.linalg.qr(rng.normal(size=(4000, 2, 1, 2)) @ [1, 1j])[0][..., 0])
    seen = np.where((rng.random(4000) < chances(first, state))[:, None, None], first, np.eye(2) - first)
    with pytest.warns(OptimizeWarning, match="never seen are left out"):
        assert distance(seen, np.ones(4000), state) < 0.05


@pytest.mark.parametrize(
    ("effects", "words"),
    [
        (projectors([H]), "0 of its 3"),
        (projectors([H, V]), "1 of its 3"),
        (projectors([H, V, R]), "2 of its 3"),
        (projectors([H, V, D, A]), "2 of its 3"),
        (projectors([H, V, D, A, np.array([1, np.exp(1e-3j)]) / 2**0.5]), "2 of its 3"),
        (products([H, V, D, np.array([1, np.exp(0.01j)]) / 2**0.5], 2), "8 of its 15"),
        (projectors([H, V, D, A]).real, "imaginary part"),
        (products([H, V, D], 2), "8 of its 15"),
    ],
)
def test_effects_that_do_not_determine_the_state_are_named(effects, words):
    counts = 1e4 * chances(effects, random_state(np.random.default_rng(0), effects.shape[1], 3))
    with warnings.catch_warnings(record=True, action="always"):
        result = cycloid.solve(Tomography(effects, counts))
    fitted = chances(effects, result.x)
    assert len(result.warnings) == 1
    assert "do not determine the state" in result.warnings[0]
    assert words in result.warnings[0]
    assert fitted / fitted.sum() == pytest.approx(counts / counts.sum(), abs=1e-3)
