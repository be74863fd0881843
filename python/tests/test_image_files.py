"""`cycloid deconvolve` on files as instruments write them. tifffile, Pillow and astropy write and read the truth."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import cycloid
from cycloid.models import Deconvolution

tifffile = pytest.importorskip("tifffile")
pillow = pytest.importorskip("PIL.Image")
fits = pytest.importorskip("astropy.io.fits")
PSF = "gaussian:sigma=1"
pytestmark = pytest.mark.filterwarnings("ignore:the PSF .* is larger")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def deblur(command):
    def run(path, *flags, out="sharp.tif", psf=PSF):
        command("deconvolve", path, "--psf", psf, "--iterations", 3, "--out", out, *flags)
        return tifffile.imread(out) if out.endswith(".tif") else out

    return run


@pytest.fixture
def stored(command):
    """The values that the command reads: one iteration with a PSF of one pixel gives them back."""

    def run(path):
        done = command("deconvolve", path, "--psf", "gaussian:sigma=0.01", "--iterations", 1, "--json")
        result = json.loads(done.stdout)
        return np.reshape(result["x"], result["shape"])

    return run


def counts(*shape, most=200, kind="u2"):
    return np.random.default_rng(0).integers(1, most, shape).astype(kind)


def sharpened(image, axes, psf=PSF):
    """Each stack or plane on its own."""
    space = [axes.index(name) for name in "ZYX" if name in axes]
    last = range(-len(space), 0)
    parts = np.moveaxis(image.astype(float), space, last)
    result = np.empty_like(parts)
    for at in np.ndindex(parts.shape[: -len(space)]):
        result[at] = cycloid.solve(Deconvolution(parts[at], psf, iterations=3)).x
    return np.moveaxis(result, last, space)


@pytest.mark.parametrize(
    ("axes", "shape", "settings"),
    [
        ("TYX", (3, 9, 10), {"imagej": True}),
        ("TZCYX", (2, 5, 2, 9, 10), {"imagej": True}),
        ("TZCYX", (2, 5, 2, 9, 10), {"imagej": True, "truncate": True}),
        ("CZTYX", (2, 5, 2, 9, 10), {"ome": True}),
        ("ZYXS", (5, 9, 10, 3), {"ome": True, "photometric": "rgb"}),
        ("ZCYX", (5, 2, 9, 10), {}),
        ("YXC", (9, 10, 2), {}),
        ("YXS", (9, 10, 3), {"photometric": "rgb"}),
        ("TSYX", (2, 3, 9, 10), {"photometric": "rgb", "planarconfig": "separate"}),
    ],
)
def test_light_passes_only_along_the_axes_of_space(deblur, axes, shape, settings):
    tifffile.imwrite("a.tif", counts(*shape), metadata={"axes": axes}, **{"photometric": "minisblack"} | settings)
    assert_allclose(deblur("a.tif"), sharpened(counts(*shape), axes), rtol=1e-5)
    with tifffile.TiffFile("a.tif") as before, tifffile.TiffFile("sharp.tif") as after:
        assert (after.series[0].axes, after.series[0].kind) == (axes, before.series[0].kind)


@pytest.mark.parametrize("ome", [True, False])
def test_series_of_any_size_stay_apart(deblur, ome):
    stacks = counts(5, 9, 10), counts(5, 9, 10)[::-1], counts(2, 6, 7)
    with tifffile.TiffWriter("a.tif", ome=ome) as file:
        for stack in stacks:
            file.write(stack, metadata={"axes": "ZYX"})
    deblur("a.tif")
    with tifffile.TiffFile("sharp.tif") as file:
        for series, stack in zip(file.series, stacks, strict=True):
            assert_allclose(series.asarray(), sharpened(stack, "ZYX"), rtol=1e-5)


def test_a_named_channel_keeps_its_name_and_scale(deblur):
    image, scale = counts(2, 5, 9, 10), {"PhysicalSizeX": 0.1, "PhysicalSizeXUnit": "µm", "PhysicalSizeZ": 0.4}
    metadata = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "GFP & <b>"]}} | scale
    tifffile.imwrite("a.ome.tif", image, metadata=metadata)
    assert_allclose(deblur("a.ome.tif", "--channel", "gfp & <b>"), sharpened(image[1], "ZYX"), rtol=1e-5)
    with tifffile.TiffFile("sharp.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert pixels["Channel"]["Name"] == "GFP & <b>"
    assert pixels.items() >= scale.items()


def test_imagej_scales_reach_the_result(deblur):
    scale = {"unit": "um", "spacing": 0.25, "finterval": 2.5}
    tifffile.imwrite("a.tif", counts(2, 5, 9, 10), imagej=True, resolution=(8, 4), metadata={"axes": "TZYX"} | scale)
    deblur("a.tif")
    with tifffile.TiffFile("sharp.tif") as file:
        assert file.pages[0].resolution == (8, 4)
        assert file.imagej_metadata.items() >= scale.items()


def test_each_channel_takes_its_own_psf_and_one_mask_serves_all(deblur):
    image, bad = counts(3, 2, 9, 10), np.eye(9, 10, dtype=bool)
    psfs = np.stack([gaussian_filter(np.pad([[1.0]], 3), sigma) for sigma in (0.7, 1.5)])
    tifffile.imwrite("a.tif", image, imagej=True, metadata={"axes": "TCYX"})
    tifffile.imwrite("psf.tif", psfs, metadata={"axes": "CYX"})
    tifffile.imwrite("bad.tif", bad)
    result = deblur("a.tif", "--mask", "bad.tif", psf="psf.tif")
    for channel, psf in enumerate(psfs):
        with pytest.warns(Warning, match="NaN pixels"):
            expected = sharpened(np.where(bad, np.nan, image[:, channel]), "TYX", psf)
        assert_allclose(result[:, channel], expected, rtol=1e-5)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("image", "settings"),
    [
        (counts(20, 35), {"photometric": "miniswhite"}),
        (counts(20, 35, kind="f4") / 7, {"photometric": "miniswhite", "byteorder": ">"}),
        (counts(20, 35, kind="i2"), {"byteorder": ">", "bigtiff": True, "rowsperstrip": 3}),
        (counts(20, 35, kind="u1"), {"colormap": np.arange(768, dtype="u2").reshape(3, 256)}),
        (counts(20, 35, kind="f2"), {}),
        (counts(20, 35) > 100, {}),
        (counts(3, 20, 35), {"photometric": "rgb", "planarconfig": "separate", "tile": (16, 16)}),
        (counts(20, 35, 3), {"photometric": "rgb", "tile": (16, 16)}),
        (counts(20, 35, 5), {"photometric": "minisblack", "planarconfig": "contig"}),
    ],
)
def test_tiff_values_are_read_as_stored(stored, image, settings, compression):
    tifffile.imwrite("a.tif", image, compression=compression, **settings)
    assert_allclose(stored("a.tif"), image.astype(float), rtol=1e-9, atol=1e-9)


def test_png_values_are_read_as_stored(stored, deblur):
    image = counts(9, 13, kind="u1")
    pillow.fromarray(image > 100).save("bits.png")
    assert_allclose(stored("bits.png"), image > 100, atol=1e-9)
    green = pillow.fromarray(image)
    green.putpalette([level for count in range(256) for level in (0, count, 0)])
    green.save("green.png")
    assert_allclose(stored("green.png"), image)
    listed = pillow.fromarray(image % 3)
    listed.putpalette([90] * 3 + [20] * 3 + [250] * 3)
    listed.save("listed.png")
    assert_allclose(stored("listed.png"), np.array([90, 20, 250])[image % 3])
    colour = counts(9, 13, 3, most=60, kind="u1")
    pillow.fromarray(colour).save("colour.png")
    assert_array_equal(pillow.open(deblur("colour.png", out="sharp.png")), sharpened(colour, "YXS").round())


def test_a_fits_file_keeps_its_header_and_leaves_its_errors_out(deblur):
    image, header = counts(9, 10, most=60000), fits.Header({"CRVAL1": 275.8, "OBJECT": "M 17 / core"})
    science = fits.ImageHDU(image, header, name="SCI")
    primary = fits.PrimaryHDU(header=fits.Header({"TELESCOP": "Dome 2"}))
    fits.HDUList([primary, science, fits.ImageHDU(image // 9, name="ERR")]).writeto("a.fits.gz", checksum=True)
    with fits.open(deblur("a.fits.gz", out="sharp.fits")) as file:
        file.verify("exception")
        assert [unit.name for unit in file] == ["PRIMARY", "SCI"]
        assert (file[0].header["TELESCOP"], file[1].header["CRVAL1"]) == ("Dome 2", 275.8)
        assert_allclose(file[1].data, sharpened(image, "YX"), rtol=1e-5)


def test_the_planes_of_a_spectral_cube_stay_apart(deblur):
    cube = counts(5, 9, 10, kind="f8")
    fits.writeto("a.fits", cube, fits.Header({"CTYPE3": "WAVE"}))
    assert_allclose(fits.getdata(deblur("a.fits", out="sharp.fits")), sharpened(cube, "EYX"))


@pytest.mark.parametrize("name", ["a.tif", "a.fits", "a.png"])
def test_a_damaged_file_is_read_or_named(command, name):
    image, rng = counts(4, 40, 40), np.random.default_rng(0)
    tifffile.imwrite("a.tif", image, imagej=True, metadata={"axes": "TYX"})
    fits.writeto("a.fits", image)
    pillow.fromarray(image[0]).save("a.png")
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: len(whole) // 2])
    assert f"cannot read {name}" in command("deconvolve", name, "--psf", PSF, "--json", status=2).stderr
    for _ in range(15):
        damaged = bytearray(whole)
        damaged[rng.integers(8, 400)] = rng.integers(256)
        Path(name).write_bytes(damaged)
        done = command("deconvolve", name, "--psf", PSF, "--iterations", 0, "--json", status=None)
        assert done.returncode in (0, 2), done.stderr


def test_the_faulty_frame_is_named(command):
    film = counts(3, 9, 10, kind="f4")
    film[2, 4, 5] = -9999
    tifffile.imwrite("a.tif", film, imagej=True, metadata={"axes": "TYX"})
    done = command("deconvolve", "a.tif", "--psf", PSF, "--json", status=2)
    assert "frame 3: the pixel at row 4, column 5 is -9999" in done.stderr
