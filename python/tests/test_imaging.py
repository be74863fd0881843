"""Deconvolution and Poisson inverse problems."""

import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy

import cycloid
from cycloid.models import Deconvolution, PoissonInverse

MODES = {"reflect": "reflect", "periodic": "wrap", "zero": "constant"}
PADDING = {"reflect": "symmetric", "periodic": "wrap", "zero": "constant"}


def blur(x, psf, boundary):
    """By padding, since `ndimage.convolve` reflects wrongly once the PSF is several times as large as the image."""
    padded = np.pad(x, [(size, size) for size in psf.shape], PADDING[boundary])
    return scipy.ndimage.convolve(padded, psf / psf.sum())[tuple(slice(size, -size) for size in psf.shape)]


def scene(peak, size=96):
    """Discs and spots, and their counts after a Gaussian blur on a background of 1."""
    rng, (y, x), truth = np.random.default_rng(0), np.indices((size, size)), np.zeros((size, size))
    for radius in [20, 12, 8, 5, 3, 3, 2, 2, 2]:
        truth += peak * rng.uniform(0.2, 0.6) * (np.hypot(x - rng.uniform(0, size), y - rng.uniform(0, size)) < radius)
    return truth, rng.poisson(scipy.ndimage.gaussian_filter(truth, 2) + 1).astype(float)


def richardson_lucy(counts, steps):
    x = np.full(counts.shape, counts.mean())
    for _ in range(steps):
        x = x * scipy.ndimage.gaussian_filter(counts / (scipy.ndimage.gaussian_filter(x, 2) + 1), 2)
        yield x


@pytest.mark.filterwarnings("ignore:.*PSF")
@pytest.mark.parametrize("boundary", MODES)
@pytest.mark.parametrize("tv", [0, 0.3])
@pytest.mark.parametrize(
    ("shape", "psf_shape"),
    [
        ((17,), (4,)),
        ((13, 20), (5, 4)),
        ((16, 16), (16, 16)),
        ((5, 7), (23, 8)),
        ((6, 9, 11), (3, 4, 5)),
        ((4, 1, 6), (9, 2, 1)),
    ],
)
def test_value_and_gradient_follow_the_definition(shape, psf_shape, tv, boundary):
    rng = np.random.default_rng(0)
    counts, psf, background = rng.poisson(3, shape).astype(float), 40 * rng.random(psf_shape), rng.random(shape)
    counts.flat[3] = np.nan
    good = ~np.isnan(counts)
    flat_start = (counts - background)[good].sum() / blur(np.ones(shape), psf, boundary)[good].sum()

    def objective(x):
        m, b = (blur(x, psf, boundary) + background)[good], counts[good]
        edge = 0 if boundary == "periodic" else -1
        steps = [np.diff(x, axis=axis, append=x.take([edge], axis)) for axis in range(x.ndim)]
        return (m - b + xlogy(b, b / m)).sum() + tv * np.sqrt(
            np.square(steps).sum(axis=0) + (0.01 * flat_start) ** 2
        ).sum()

    x, direction = 1 + rng.random(shape), rng.normal(size=shape)
    value, grad = Deconvolution(counts, psf, background=background, tv=tv, boundary=boundary).value_and_grad(x)
    assert value == pytest.approx(objective(x), rel=1e-12)
    slope = (objective(x + 1e-6 * direction) - objective(x - 1e-6 * direction)) / 2e-6
    assert np.vdot(grad, direction) == pytest.approx(slope, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("boundary", MODES)
def test_reference_optima(shared, reference, boundary):
    tifffile = pytest.importorskip("tifffile")
    [entry] = [entry for entry in reference("optima")["problems"] if entry["options"].get("boundary") == boundary]
    image, psf = (tifffile.imread(shared / "data" / name) for name in (entry["file"], entry["input"]["psf"]))
    result = cycloid.solve(Deconvolution(image, psf, boundary=boundary), tol=1e-6)
    assert result.success
    assert -1e-6 < result.fun - entry["fun"] < 1e-6 * entry["fun"]
    assert (result.trace.gap >= result.trace.fun - entry["fun"]).all()


@pytest.mark.parametrize("level", [0, 100, 1e-30, 6e4])
def test_a_flat_image_comes_back_flat(level):
    result = cycloid.solve(Deconvolution(np.full((32, 32), level), np.ones((5, 5)) / 25))
    assert result.success
    assert abs(result.fun) <= 1e-12 * level
    assert_allclose(result.x, level, rtol=1e-12)


@pytest.mark.parametrize("peak", [30, 1000, 30000])
def test_the_default_is_as_good_as_the_best_richardson_lucy_iterate(peak):
    truth, counts = scene(peak)
    result = cycloid.solve(Deconvolution(counts, "gaussian:sigma=2", background=1))
    assert (result.success, result.reason) == (True, "whitened")
    assert "white noise" in result.message
    best = min(np.mean((x - truth) ** 2) for x in richardson_lucy(counts, 500))
    assert 10 * np.log10(np.mean((result.x - truth) ** 2) / best) < 1.5


def test_the_objective_of_200_richardson_lucy_steps_takes_a_sixth_of_the_transforms():
    counts = scene(1000)[1]
    model = Deconvolution(counts, "gaussian:sigma=2", background=1)
    *_, last = richardson_lucy(counts, 200)
    trace = cycloid.solve(model, tol=0, options={"maxiter": 40}).trace
    assert trace.nfev[trace.fun <= model.value_and_grad(last)[0]][0] <= 200 / 6


def test_total_variation_is_certified_and_fills_bad_pixels():
    truth, counts = scene(1000, 48)
    counts[20:24, 20:24] = np.nan
    model = Deconvolution(counts, "gaussian:sigma=2", background=1, tv=0.003)
    with pytest.warns(Warning, match="NaN pixels .* 16, the first at row 20, column 20"):
        result, tight = cycloid.solve(model), cycloid.solve(model, tol=1e-6)
    assert result.reason == tight.reason == "converged"
    assert (result.trace.gap >= result.trace.fun - tight.fun).all()
    assert np.mean((result.x - truth) ** 2) < 0.5 * np.nanmean((counts - truth) ** 2)


def test_threads_do_not_change_an_image():
    model = Deconvolution(scene(1000, 300)[1], "gaussian:sigma=2", background=1)
    one, three = (cycloid.solve(model, options={"threads": threads, "maxiter": 8}).x for threads in (1, 3))
    assert_array_equal(one, three)


def test_a_psf_larger_than_the_image_is_used_with_a_warning():
    with pytest.warns(Warning, match=r"PSF \(17 × 17\) is larger than the image \(8 × 8\)"):
        assert_allclose(cycloid.solve(Deconvolution(np.full((8, 8), 7), "gaussian:sigma=2")).x, 7)


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array, scipy.sparse.csc_array])
def test_noiseless_counts_give_back_their_source(store):
    rng = np.random.default_rng(0)
    operator, truth = rng.random((60, 12)) ** 4, 100 * rng.random(12) * (rng.random(12) < 0.6)
    result = cycloid.solve(PoissonInverse(store(operator), operator @ truth + 2, background=2), tol=1e-12)
    assert result.success
    assert_allclose(result.x, truth, atol=1e-3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Deconvolution([[1, 2], [-3, 4]], [[1]]), "row 1, column 0 is -3, but counts cannot be negative"),
        (lambda: Deconvolution([[1, np.inf]], [[1]]), "row 0, column 1 is inf"),
        (lambda: Deconvolution([[np.nan]], [[1]]), "all are NaN"),
        (lambda: Deconvolution(np.ones((9, 9, 3)), np.ones((3, 3))), "colour image"),
        (lambda: Deconvolution(np.ones((9, 9, 3)), "gaussian:sigma=1"), "colour image"),
        (lambda: Deconvolution(np.ones((9, 9)), np.ones(3)), "same number of dimensions"),
        (lambda: Deconvolution(np.ones((9, 9)), [[1, -0.1]]), "PSF is -0.1 at row 0, column 1"),
        (lambda: Deconvolution(np.ones((9, 9)), [[0]]), "sums to 0"),
        (lambda: Deconvolution(np.ones((9, 9)), "gaussian:sigma=1e9"), "too wide"),
        (lambda: Deconvolution(np.ones((0, 9)), [[1]]), "empty"),
        (lambda: Deconvolution(np.ones(9), [1, 0, 0], boundary="zero"), "index 8 has counts, but .* no light"),
        (lambda: Deconvolution(np.ones(9), [1], boundary="mirror"), "reflect, periodic, zero"),
        (lambda: Deconvolution(np.ones(9), [1], background=-1), "background must be zero or positive"),
        (lambda: PoissonInverse([[1], [1]], [1, -1]), "row 1 is -1, but counts cannot be negative"),
        (lambda: PoissonInverse([[1], [0]], [1, 2]), "row 1 of A is all zero"),
        (lambda: PoissonInverse([[1, -1]], [1]), "-1 in row 0, column 1"),
        (lambda: PoissonInverse([[1]], [1, 2]), "2 counts, but A has 1 rows"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
