"""The reports in headless Chromium, at the widths of a laptop and of a phone.

Set CYCLOID_SCREENSHOTS to a folder to keep a picture of every page at both.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import rosen, rosen_der

import cycloid

MARKUP = "</script><b>"
WIDTHS = {"laptop": 1280, "phone": 375}
QUIET = "background-networking component-update sync quic"
VALLEY = ["x^2/2 + y^2/50", "--start=x=1,y=1"]
BANANA = ["100*(y-x^2)^2 + (1-x)^2", "--start=x=-1.2,y=1"]
BOWL = ["(a-0.2)^2 + (b-0.3)^2 + 3*(c-0.5)^2", "--start=a=0.6,b=0.3,c=0.1", "--domain=simplex"]
# Each command line, and the titles of pictures that its report must have.
COMMANDS = {
    "minimize": (["minimize", *BANANA], ["Convergence", "The path"]),
    "simplex": (["minimize", *BOWL, "--convex"], ["Convergence", "The path"]),
    "compare": (
        ["compare", *BANANA, "--method=auto", "--method=nesterov", "--method=gradient:step=1"],
        ["By iterations", "By evaluations", "By time", "The path"],
    ),
    "flow": (["flow", *VALLEY, "--until=30", "--mass=1,0.1,0"], ["The paths", "Energy", "Objective"]),
    "fit": (["fit", "poisson", "visits.csv", "--target=mdvis"], ["Convergence", "Coefficients"]),
    "sample": (["sample", "x^2/2 + (y-x^2)^2", "--start=x=0,y=0"], ["Trace of x", "Marginal of y", "Joint draws"]),
    "fokker-planck": (["fokker-planck", *VALLEY], ["The mean", "Distance from the target", "The best friction"]),
}
# A plot is drawn if something inside its frame has a size, and an image if it was decoded.
DRAWN = """figures => figures.filter(figure => figure.querySelector("img")?.naturalWidth > 0
    || [...figure.querySelectorAll("[clip-path] :is(path, circle)")].some(mark => mark.getBBox().width > 0)
).map(figure => figure.querySelector("h3").textContent)"""
DOTS = "dots => dots.map(dot => [dot.cx.baseVal.value, dot.cy.baseVal.value])"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = [*(f"--disable-{feature}" for feature in QUIET.split()), "--no-first-run"]
        is_root = os.name == "posix" and os.geteuid() == 0
        yield playwright.chromium.launch(executable_path=path, args=flags, chromium_sandbox=not is_root)


@pytest.fixture
def visit(browser):
    """`visit(file, titles)` opens a report that must have drawn those pictures, and fit a phone, in silence."""
    page, complaints = browser.new_page(offline=True), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: request.is_navigation_request() or complaints.append(request.url))

    def opened(file, titles):
        page.goto(file.as_uri())
        assert set(titles) <= set(page.eval_on_selector_all("figure", DRAWN))
        for device, width in WIDTHS.items():
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            if folder := os.environ.get("CYCLOID_SCREENSHOTS"):
                page.screenshot(path=Path(folder, f"{file.stem}-{device}.png"), full_page=True)
        return page

    yield opened
    page.close()
    assert complaints == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_its_report(name, command, visit, root, tmp_path):
    line, titles = COMMANDS[name]
    command(*line, "--report", tmp_path / f"{name}.html", cwd=root / "examples")
    assert visit(tmp_path / f"{name}.html", titles).locator(".verdict.good").count() == 1


@pytest.mark.parametrize("size", [(1366, 768), (390, 844)])
def test_the_first_screen_has_the_answer_and_its_quality(size, command, visit, root, tmp_path):
    command(*COMMANDS["fit"][0], "--report", tmp_path / "first.html", cwd=root / "examples")
    page = visit(tmp_path / "first.html", [])
    page.set_viewport_size({"width": size[0], "height": size[1]})
    titles, box = page.locator("h3").all_text_contents(), page.locator("figure").first.bounding_box()
    assert (titles[0], titles[-1]) == ("Coefficients", "Convergence")
    assert page.locator("dt", has_text="R²").bounding_box()["y"] < box["y"] + box["height"] < size[1]


def test_a_failure_is_told_before_the_answer(visit, tmp_path):
    cycloid.minimize(rosen, [-1.2, 1], options={"maxiter": 2}).save(tmp_path / "failure.html")
    page = visit(tmp_path / "failure.html", ["The point"])
    assert page.locator(".verdict.bad").bounding_box()["y"] < page.locator("figure").first.bounding_box()["y"]


def test_python_results_save_their_reports(visit, tmp_path):
    race = cycloid.compare(rosen, ["auto", "nesterov", "BFGS"], [-1.2, 1], jac=rosen_der)
    samples = cycloid.sample(cycloid.models.Poisson(np.eye(2), [4, 9], l2=1), seed=0)
    for name, result, titles in [
        ("race", race, ["By iterations", "By time", "The path"]),
        ("result", race.results["auto"], ["Convergence", "The path"]),
        ("samples", samples, ["Trace of x[0]", "Marginal of x[2]"]),
    ]:
        result.save(tmp_path / f"python-{name}.html")
        visit(tmp_path / f"python-{name}.html", titles)


def test_the_slider_moves_all_flows_together(visit, tmp_path):
    t = np.linspace(0, 20, 201)
    flows = [cycloid.flow(lambda x: (x @ x / 2, x), [1, 2], t, jac=True, mass=mass) for mass in (1, 0.3, 0)]
    flows[0].save(tmp_path / "python-flows.html", *flows[1:])
    page = visit(tmp_path / "python-flows.html", ["The path", "Energy", "Objective"])

    def dots_at(time):
        page.locator("#time").fill(str(time))
        assert page.inner_text("#clock") == f"t = {time}"
        return np.array(page.eval_on_selector_all("[data-track] circle", DOTS))

    # On the plot of the paths, each dot has gone the share of its way that the flow has.
    start, middle, end = (dots_at(time) for time in (0, 3, 20))
    assert len(start) == 9
    shares = [(flow.x[30] - flow.x[0]) / (flow.x[-1] - flow.x[0]) for flow in flows]
    np.testing.assert_allclose(((middle - start) / (end - start))[:3], shares, atol=0.01)
    assert (start[3:6, 0] < middle[3:6, 0]).all()

    dots_at(0)
    page.click("#play")
    page.wait_for_selector("#clock:not(:text-is('t = 0'))")
    assert page.inner_text("#play") == "Pause"


def test_markup_in_names_appears_as_text(command, visit, tmp_path):
    data, saved = tmp_path / "<b>&amp;.csv", tmp_path / "model.json"
    pd.DataFrame({MARKUP: np.sin(np.arange(30)), "y": np.cos(np.arange(30))}).to_csv(data, index=False)
    command("fit", "linear", data, "--target=y", "--out", saved, "--report", tmp_path / "names.html")
    page = visit(tmp_path / "names.html", ["Coefficients"])
    assert data.name in page.inner_text("h1")
    assert MARKUP in page.inner_text("table")
    assert MARKUP in page.locator("svg text").all_text_contents()
    assert page.locator("b, script").count() == 0

    command("predict", saved, data, "--report", tmp_path / "predict.html")
    assert visit(tmp_path / "predict.html", ["Predictions"]).locator("b, script").count() == 0


def test_zeros_infinities_and_nan_leave_a_log_plot_whole(visit, tmp_path):
    result = cycloid.minimize(rosen, [-1.2, 1], jac=rosen_der)
    result.trace.fun[3:7] = 0, np.inf, np.nan, -np.inf
    result.trace.gap[:6] = np.inf, 1, 0.1, 0, np.nan, 1e-300
    result.save(tmp_path / "holes.html")
    visit(tmp_path / "holes.html", ["Convergence"])


def test_a_million_iterations_make_a_small_page(command, visit, tmp_path):
    line = ["minimize", "x^2 + 1e-9*y^2", "--start=x=1,y=1", "--method=nesterov:step=1e-6", "--max-iter=1000000"]
    done = command(*line, "--tol=0", "--report", tmp_path / "million.html", status=1)
    assert "1000000 iterations" in done.stdout
    assert (tmp_path / "million.html").stat().st_size < 1_000_000
    visit(tmp_path / "million.html", ["Convergence", "The path"])
