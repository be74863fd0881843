"""Deconvolution against Richardson-Lucy, on one thread.

    python benches/deconvolution.py [speed] [quality] [memory]

It needs scikit-image, and Linux for the memory.
"""

import itertools
import os
import re
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import nonnegative_cases as cases
import nonnegative_peers as peers
import numpy as np
import skimage
import tifffile
from nonnegative import header, row, timed
from scipy.ndimage import gaussian_filter

import cycloid
from cycloid.models import Deconvolution

STEPS = 200
# Richardson-Lucy's best iterate is sought among this many.
LONGEST_LUCY = 500
# scikit-image's steps all cost the same, so this many are timed.
TIMED_STEPS = 10


def problems():
    """Counts, a PSF and the background."""
    for size in 512, 2048:
        counts = cases.blurred(1000 * cases.picture("camera", size), mode="reflect")
        yield f"camera, {size}²", counts, cases.gaussian(2), 1.0
    if cases.DATA.is_dir():
        for name, files in ("Spitzer, 256²", ("spitzer_256", "spitzer_psf")), ("bead, 64³", ("bead", "bead_psf")):
            yield name, *(tifffile.imread(cases.DATA / f"{file}.tif").astype(float) for file in files), 0.0


def lucy(counts, psf, background, boundary, steps, visit=id):
    """Richardson-Lucy on our objective. Where no count is seen, the gradient is Aᵀ1."""
    model = Deconvolution(counts, psf, background=background, boundary=boundary)
    dark = Deconvolution(np.zeros_like(counts), psf, boundary=boundary)
    start = np.full_like(counts, counts.mean() - background)
    return peers.richardson_lucy(model, start, dark.value_and_grad(start)[1], steps, visit)


def speed():
    header("Image", "Boundary", "Convolutions", f"Fewer than {2 * STEPS}", "cycloid", "scikit-image", "Ratio")
    for name, counts, psf, background in problems():
        start = time.process_time()
        skimage.restoration.richardson_lucy(counts, psf / psf.sum(), num_iter=TIMED_STEPS, clip=False)
        theirs = (time.process_time() - start) * STEPS / TIMED_STEPS
        for boundary in "reflect", "zero":
            target = lucy(counts, psf, background, boundary, STEPS)

            def run(iterations, counts=counts, psf=psf, background=background, boundary=boundary):
                model = Deconvolution(counts, psf, background=background, boundary=boundary)
                return cycloid.solve(model, tol=0, options={"maxiter": iterations, "threads": 1})

            own, result = timed(partial(run, int(np.flatnonzero(run(STEPS // 4).trace.fun <= target)[0])))
            count = result.nfev + result.njev
            times = f"{own:.2f} s", f"{theirs:.1f} s", f"**{theirs / own:.0f} ×**"
            row(name, boundary, count, f"**{2 * STEPS / count:.1f} ×**", *times)


def scenes(size=128):
    """Points, photographs, text and their sums, with peaks of about 1."""
    rng, stars = np.random.default_rng(0), np.zeros((size, size))
    stars.flat[rng.choice(stars.size, 40)] = np.exp(rng.uniform(0.5, 3, 40))
    camera, gravel = skimage.data.camera()[::4, ::4] / 255, skimage.data.gravel()[:size, :size] / 255
    page = skimage.data.page()[:size, :size] / 255
    sums = {"points + photograph": stars + camera, "all": stars / 4 + camera + (page < 0.3)}
    return {
        "points": stars,
        "photograph": camera,
        "texture": gravel,
        "page": page,
        "letters": 1.0 * (page < 0.3),
    } | sums


def quality():
    """Each scene at four widths of the PSF and three doses, with and without a background, in a random unit."""
    header("Scene", "Gain over the input: least", "mean", "Over Richardson-Lucy's best: least", "mean", "Iterations")
    rng, every = np.random.default_rng(1), []
    for name, scene in scenes().items():
        figures = []
        for index, (sigma, peak) in enumerate(itertools.product([0.5, 1, 2, 3], [50, 1000, 30_000])):
            truth, background, unit = peak * scene, index % 2 * peak / 20, 10 ** rng.uniform(-12, 12)
            counts = rng.poisson(gaussian_filter(truth, sigma) + background).astype(float)
            psf, errors = cases.gaussian(sigma), []

            def error(x, truth=truth):
                return 10 * np.log10(np.sum((x - truth) ** 2))

            lucy(counts, psf, background, "reflect", LONGEST_LUCY, lambda x, errors=errors: errors.append(error(x)))
            result = cycloid.solve(Deconvolution(unit * counts, psf, background=unit * background))
            own = error(result.x / unit)
            figures.append([error(counts - background) - own, min(errors) - own, result.nit])
        every += figures
        summarise(name, figures)
    summarise("**all scenes**", every)


def summarise(name, figures):
    over_input, over_lucy, iterations = np.transpose(figures)
    gains = (f"{summary(gain):+.2f} dB" for gain in (over_input, over_lucy) for summary in (np.min, np.mean))
    row(name, *gains, f"{np.median(iterations):.0f}")


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak(index, mode):
    """Prints how far one solve raises this process's peak memory, in images of doubles."""
    _name, counts, psf, background = list(problems())[int(index)]
    held, before = [], resident("VmRSS")
    # Filling up to the old peak makes all further growth show.
    held.append(np.ones(max(0, resident("VmHWM") - before) // 8))
    before = resident("VmRSS")
    model = Deconvolution(counts, psf, background=background, tv=0.001 if mode == "tv" else 0)
    cycloid.solve(model, options={"threads": 1} | ({"maxiter": 12} if mode == "tv" else {}))
    print(f"{(resident('VmHWM') - before) / counts.nbytes:.1f}")


def memory():
    header("Image", "Default", "With total variation")
    # With this threshold freed arrays go back to the system, so that the solve cannot hide in them.
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536"}
    for index, (name, *_) in enumerate(problems()):
        lines = ([sys.executable, __file__, "peak", str(index), mode] for mode in ("default", "tv"))
        row(name, *(subprocess.check_output(line, env=environment, text=True).strip() for line in lines))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (speed, quality, memory)}
    if sys.argv[1:2] == ["peak"]:
        peak(*sys.argv[2:])
    else:
        for name in sys.argv[1:] or parts:
            parts[name]()
