"""Fixtures for what lies outside the package: the repository, the command and the shared data."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def root():
    """The top of the repository."""
    return ROOT


@pytest.fixture(scope="session")
def shared():
    """The folder beside the repository that holds the public test sets, in `data`, and their answers."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the public test sets in ../shared")
    return folder


@pytest.fixture(scope="session")
def reference(shared):
    """`reference("optima")` is the content of reference/optima.json."""
    return lambda name: json.loads((shared / "reference" / f"{name}.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def nist(shared):
    """NIST's 27 nonlinear regressions."""
    regression = runpy.run_path(str(ROOT / "benches" / "nist_cases.py"))["Regression"]
    return [regression(path) for path in sorted((shared / "data" / "nist").glob("*.dat"))]


@pytest.fixture(scope="session")
def executable():
    """The path of the command: Cargo's release build, or else the one that pip installed."""
    name = "cycloid.exe" if os.name == "nt" else "cycloid"
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
    for path in (target / "release" / name, Path(sys.executable).parent / name):
        if path.is_file():
            return path
    pytest.skip("needs the command; run cargo build --release")


@pytest.fixture(scope="session")
def command(executable):
    """`command("fit", ...)` runs the command and returns the finished process, with its output as text.

    It must exit with `status`, unless that is None. Other keywords go to `subprocess.run`.
    """

    def run(*arguments, status=0, timeout=120, **keywords):
        line = [executable, *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, encoding="utf-8", timeout=timeout, check=False, **keywords)
        assert status in (None, done.returncode), f"exit status {done.returncode}:\n{done.stderr}"
        return done

    return run
