"""The default answers of `Deconvolution` and `PoissonInverse`, judged against the truth that was blurred."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter, rotate

import cycloid
from cycloid.models import Deconvolution, PoissonInverse

pictures = pytest.importorskip("skimage.data")
SIZE = 64


def points(rng):
    truth = np.zeros((SIZE, SIZE))
    truth.flat[rng.choice(truth.size, 15)] = rng.uniform(2, 20, 15)
    return truth


def photograph(_rng):
    return pictures.camera().reshape(SIZE, 8, SIZE, 8).mean((1, 3)) / 255


def text(_rng):
    return 1.0 * (pictures.page()[10 : 10 + SIZE, 20 : 20 + SIZE] < 90)


def texture(_rng):
    return pictures.grass()[:SIZE, :SIZE] / 255


def mixed(rng):
    return points(rng) / 4 + photograph(rng) + text(rng)


def expose(truth, sigma, background, rng):
    return rng.poisson(gaussian_filter(truth, sigma) + background).astype(float)


def least_em_error(forward, adjoint, counts, background, truth, steps=300):
    seen = adjoint(np.ones_like(counts))
    x, errors = np.full_like(truth, (counts - background).sum() / seen.sum()), []
    while len(errors) < steps and (not errors or len(errors) < 3 * np.argmin(errors) + 10):
        x = x * adjoint(counts / np.maximum(forward(x) + background, 1e-12)) / seen
        errors.append(np.sum((x - truth) ** 2))
    return min(errors)


def decibels(x, truth, error):
    return 10 * np.log10(np.sum((x - truth) ** 2) / error)


@pytest.mark.parametrize("scene", [points, photograph, text, texture, mixed])
def test_the_default_helps_and_is_close_to_the_best_richardson_lucy_iterate(scene):
    losses = []
    for seed, (sigma, peak) in enumerate(itertools.product([0.5, 1.2, 3], [50, 1000, 30000])):
        rng = np.random.default_rng(seed)
        truth, background, unit = peak * scene(rng), seed % 2 * peak / 20, 10 ** rng.uniform(-12, 12)
        counts = expose(truth, sigma, background, rng)
        result = cycloid.solve(Deconvolution(unit * counts, f"gaussian:sigma={sigma}", background=unit * background))
        assert result.success, result.message
        assert decibels(result.x / unit, truth, np.sum((counts - background - truth) ** 2)) < 0, (sigma, peak)

        def blur(x, sigma=sigma):
            return gaussian_filter(x, sigma)

        losses.append(decibels(result.x / unit, truth, least_em_error(blur, blur, counts, background, truth)))
    assert np.mean(losses) < 1, losses
    assert max(losses) < 3, losses


@pytest.mark.parametrize("tv", [0, 0.002])
@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40])
def test_the_result_scales_with_the_image(tv, unit):
    rng = np.random.default_rng(0)
    counts = expose(500 * mixed(rng), 1.5, 10, rng)
    plain, scaled = (
        cycloid.solve(Deconvolution(by * counts, "gaussian:sigma=1.5", background=10 * by, tv=tv)).x / by
        for by in (1, unit)
    )
    assert np.linalg.norm(scaled - plain) < (0.01 if tv else 1e-9) * np.linalg.norm(plain)


@pytest.fixture
def sharpened():
    rng = np.random.default_rng(1)
    truth = 1000 * photograph(rng)
    counts = expose(truth, 1.5, 0, rng)
    model = Deconvolution(counts, "gaussian:sigma=1.5")
    return truth, counts, model, cycloid.solve(model)


def test_a_restart_begins_at_the_answer_and_does_not_spoil_it(sharpened):
    truth, _, model, first = sharpened
    again = cycloid.solve(model, first.x)
    assert again.success
    assert again.trace.fun[0] == pytest.approx(first.fun, rel=1e-12)
    assert decibels(again.x, truth, np.sum((first.x - truth) ** 2)) < 0.2


def test_a_named_method_stops_before_the_noise_too(sharpened):
    truth, counts, model, first = sharpened
    result = cycloid.solve(model, method="nesterov")
    assert result.reason == "whitened"
    assert result.fun <= first.fun < result.trace.fun[-2]
    assert decibels(result.x, truth, np.sum((counts - truth) ** 2)) < 0


def test_the_chosen_iteration_can_be_asked_for(sharpened):
    _, counts, _, first = sharpened
    chosen = int(first.message.split()[3].rstrip(","))
    result = cycloid.solve(Deconvolution(counts, "gaussian:sigma=1.5", iterations=chosen))
    assert (result.success, result.reason, result.nit) == (True, "completed", chosen)
    assert_array_equal(result.x, first.x)
    smooth = cycloid.solve(Deconvolution(counts, "gaussian:sigma=1.5", tv=0.002, iterations=70))
    assert (smooth.success, smooth.nit) == (True, 70)


@pytest.mark.parametrize("sky", [3, 100, 5000])
def test_the_background_of_a_star_field_is_found(sky):
    rng = np.random.default_rng(sky)
    truth = 1000 * points(rng)
    counts = expose(truth, 1.5, sky, rng)
    found, known = (cycloid.solve(Deconvolution(counts, "gaussian:sigma=1.5", background=b)) for b in ("auto", sky))
    assert abs(found.background - sky) < 0.15 * np.sqrt(sky)
    assert decibels(found.x, truth, np.sum((known.x - truth) ** 2)) < 1.5


@pytest.mark.parametrize("scene", [photograph, texture, mixed])
@pytest.mark.parametrize("peak", [50, 3000])
def test_no_background_is_taken_from_a_scene_that_fills_the_frame(scene, peak):
    rng = np.random.default_rng(0)
    counts = expose(peak * scene(rng), 1.5, 0, rng)
    with pytest.warns(Warning, match="no unlit ground"):
        found = cycloid.solve(Deconvolution(counts, "gaussian:sigma=1.5", background="auto"))
    assert found.background == 0


def test_noise_below_zero_adds_no_light():
    rng = np.random.default_rng(0)
    truth = 1000 * points(rng)
    counts = expose(truth, 1.5, 400, rng) - 400
    psf = gaussian_filter(np.pad([[1.0]], 12), 1.5) + rng.normal(0, 5e-5, (25, 25))
    with pytest.warns(Warning, match="pixels are negative"), pytest.warns(Warning, match="PSF are slightly negative"):
        x = cycloid.solve(Deconvolution(counts, psf)).x
    assert decibels(x, truth, np.sum((counts - truth) ** 2)) < -5
    assert x.sum() == pytest.approx(truth.sum(), rel=0.08)
    counts[9, 4] = -9999
    with pytest.raises(ValueError, match="row 9, column 4 is -9999"):
        Deconvolution(counts, psf)


def test_a_smooth_phantom_is_close_to_the_best_em_step():
    size, (y, x) = 24, np.indices((24, 24)) - 11.5
    truth = (np.exp(-(x**2 + y**2) / 60) + 0.6 * np.exp(-((x - 4) ** 2 + (y + 3) ** 2) / 8)).ravel()
    impulses = np.eye(size * size).reshape(-1, size, size)
    views = [rotate(impulses, angle, (1, 2), reshape=False, order=1).sum(1).T for angle in range(0, 180, 6)]
    operator = scipy.sparse.csr_array(np.vstack(views))
    losses = []
    for photons, seed in itertools.product([1e4, 1e5, 1e6, 1e7], range(4)):
        source = truth * photons / (operator @ truth).sum()
        counts = np.random.default_rng(seed).poisson(operator @ source).astype(float)
        result = cycloid.solve(PoissonInverse(operator, counts))
        assert result.success
        losses.append(decibels(result.x, source, least_em_error(operator.dot, operator.T.dot, counts, 0, source)))
    assert np.mean(losses) < 1, losses
    assert max(losses) < 3, losses


def test_unknowns_that_the_counts_determine_reach_their_estimate():
    rng = np.random.default_rng(0)
    operator, truth = rng.random((60, 12)) ** 4, 1e5 * rng.uniform(0.2, 1, 12)
    assert_allclose(cycloid.solve(PoissonInverse(operator, operator @ truth)).x, truth, rtol=1e-4)
    model = PoissonInverse(operator, rng.poisson(operator @ truth))
    assert_allclose(cycloid.solve(model).x, cycloid.solve(model, tol=1e-10).x, rtol=0.01)
