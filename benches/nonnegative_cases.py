"""Seeded test problems on the simplex, the orthant and the spectraplex."""

import itertools
from functools import reduce
from pathlib import Path

import numpy as np
import scipy.ndimage
import scipy.sparse
import scipy.special
from numpy.typing import NDArray

Array = NDArray[np.float64]
DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def table(name: str, first: int = 0) -> Array:
    """The numbers of a public test set, from one column on."""
    return np.genfromtxt(DATA / name, delimiter=",", skip_header=1)[:, first:].copy()


def normal_rows(z: Array, deviation: Array | float = 1.0) -> Array:
    """Normal densities, each row scaled to a greatest entry of 1."""
    logs = -0.5 * (z / deviation) ** 2 - np.log(deviation)
    return np.exp(logs - logs.max(axis=1, keepdims=True))


def npmle1d(rows: int = 2000) -> Array:
    rng = np.random.default_rng(0)
    data = rng.choice([-3, 0, 0, 0, 4], rows) + 0.5 * rng.standard_t(4, rows) + rng.normal(size=rows)
    return normal_rows(data[:, None] - np.linspace(data.min(), data.max(), 300))


def cancer() -> Array:
    from sklearn.datasets import load_breast_cancer

    features = load_breast_cancer().data
    return (features - features.mean(axis=0)) / features.std(axis=0)


def npmle2d() -> Array:
    data = cancer()[:, :2]
    grid = np.array(list(itertools.product(*np.linspace(data.min(axis=0), data.max(axis=0), 40).T)))
    return normal_rows(np.linalg.norm(data[:, None] - grid, axis=2), 0.4)


def ash(rows: int = 20_000) -> Array:
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.5, 1.5, rows)
    data = np.where(rng.random(rows) < 0.2, 2 * rng.standard_t(4, rows), 0) + errors * rng.normal(size=rows)
    scales = np.r_[0, np.geomspace(0.05, 2 * abs(data).max(), 39)]
    return normal_rows(data[:, None], np.hypot(errors[:, None], scales))


def prostate(kind: str) -> Array:
    estimates, errors = table("prostate_effects.csv", 1).T[:, :, None]
    if kind == "scales":
        return normal_rows(estimates, np.hypot(errors, np.r_[0, 0.01 * 2 ** (np.arange(16) / 2)]))
    return normal_rows(estimates - np.linspace(estimates.min(), estimates.max(), 300), errors)


def sp500() -> Array:
    prices = table("sp500_prices.csv", 1)
    return prices[1:] / prices[:-1]


def mixdense() -> Array:
    return np.random.default_rng(0).exponential(size=(1000, 400)) ** 3


def wide(rows: int = 3000, columns: int = 1000) -> scipy.sparse.csr_array:
    """Each row has 1 at its source and U(0.2, 1) at three places near it, as reads have among transcripts."""
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=columns)
    sources = rng.choice(columns, rows, p=weights / weights.sum())
    matrix = scipy.sparse.lil_array((rows, columns))
    near = (sources[:, None] + rng.integers(-5, 6, (rows, 3))) % columns
    matrix[np.arange(rows)[:, None], near] = rng.uniform(0.2, 1, (rows, 3))
    matrix[np.arange(rows), sources] = 1
    return matrix.tocsr()


def dgauss() -> Array:
    return np.random.default_rng(0).normal(size=(2000, 20))


def dgrid() -> Array:
    """The full cubic in three factors on 15³ points."""
    points = np.array(list(itertools.product(np.linspace(-1, 1, 15), repeat=3)))
    powers = [power for power in itertools.product(range(4), repeat=3) if sum(power) <= 3]
    return np.prod(points[:, None, :] ** np.array(powers), axis=2)


def pauli_counts(state: NDArray[np.complex128], noise: float, shots: int) -> tuple[NDArray[np.complex128], Array]:
    """The effects of all Pauli settings, and counts drawn from the depolarised state."""
    rng, size = np.random.default_rng(0), len(state)
    state = (1 - noise) * state + noise * np.eye(size) / size
    bases = [np.eye(2), np.array([[1, 1], [1, -1]]) / 2**0.5, np.array([[1, 1j], [1, -1j]]) / 2**0.5]
    settings = itertools.product(bases, repeat=size.bit_length() - 1)
    vectors = np.concatenate([reduce(np.kron, setting) for setting in settings])
    chances = np.einsum("ki,ij,kj->k", vectors.conj(), state, vectors).real.clip(0).reshape(-1, size)
    counts = rng.multinomial(shots, chances / chances.sum(axis=1, keepdims=True))
    return vectors[:, :, None] * vectors[:, None, :].conj(), counts.ravel().astype(float)


def qst(qubits: int, rank: int, noise: float) -> tuple[NDArray[np.complex128], Array]:
    root = np.random.default_rng(0).normal(size=(2**qubits, rank, 2)) @ [1, 1j]
    return pauli_counts(root @ root.conj().T / np.linalg.norm(root) ** 2, noise, 1000)


def ghz() -> tuple[NDArray[np.complex128], Array]:
    state = np.zeros((16, 16), complex)
    state[::15, ::15] = 0.5
    return pauli_counts(state, 0.001, 100_000)


def cat() -> tuple[NDArray[np.complex128], Array]:
    """Homodyne counts of an even cat state, in 12 phases and 100 bins."""
    levels, places = np.arange(16), np.linspace(-6, 6, 100)[:, None]
    factorials = scipy.special.factorial(levels)
    waves = scipy.special.eval_hermite(levels, places) * np.exp(-(places**2) / 2) / np.sqrt(2.0**levels * factorials)
    phases = np.exp(1j * np.pi * np.arange(12)[:, None, None] / 12 * levels)
    vectors = (phases * waves).reshape(-1, 16)
    chances = abs(vectors.conj() @ np.where(levels % 2, 0, 2.0**levels / np.sqrt(factorials))) ** 2
    counts = np.random.default_rng(0).multinomial(100_000, chances / chances.sum())
    return vectors[:, :, None] * vectors[:, None, :].conj(), counts.astype(float)


def picture(name: str, size: int = 128) -> Array:
    """One of scikit-image's pictures, in grey and with a peak of 1."""
    import skimage

    if name == "hubble":
        grey = skimage.color.rgb2gray(skimage.data.hubble_deep_field())[300 : 300 + size, 300 : 300 + size] - 0.08
    else:
        grey = skimage.data.shepp_logan_phantom() if name == "phantom" else getattr(skimage.data, name)()
        grey = skimage.transform.resize(skimage.color.rgb2gray(grey) if grey.ndim == 3 else grey, (size, size))
    return grey.clip(0) / grey.max()


def gaussian(sigma: float) -> Array:
    profile = np.exp(-0.5 * (np.arange(-round(4 * sigma), round(4 * sigma) + 1) / sigma) ** 2)
    return np.outer(profile, profile) / profile.sum() ** 2


def blurred(truth: Array, sigma: float = 2.0, mode: str = "wrap") -> Array:
    """Poisson counts after a Gaussian blur, on a background of 1."""
    return np.random.default_rng(0).poisson(scipy.ndimage.gaussian_filter(truth, sigma, mode=mode) + 1).astype(float)


def parallel_beam(size: int, views: int) -> scipy.sparse.csr_array:
    """The mean of parallel projections, each pixel being shared between the two nearest bins."""
    across, down = (axis.ravel() - (size - 1) / 2 for axis in np.indices((size, size)))
    bins, angles = int(size * 1.5), np.pi * np.arange(views)[:, None] / views
    place = across * np.cos(angles) + down * np.sin(angles) + bins / 2 + bins * np.arange(views)[:, None]
    rows, shares = np.r_[place // 1, place // 1 + 1].ravel(), np.r_[1 - place % 1, place % 1].ravel()
    columns = np.tile(np.arange(size * size), 2 * views)
    return scipy.sparse.csr_array((shares / views, (rows.astype(int), columns)), shape=(views * bins, size * size))
