"""Guards the public names that the manual shows: the crate's items, the package's, the flags and the JSON's fields.

python scripts/surface.py            # fails if a name is new, or has gone without an upgrade step in CHANGELOG.md
python scripts/surface.py --record   # writes tests/stored/surface.txt, once every step is there
"""

import dataclasses
import inspect
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import cycloid
import cycloid.sklearn

ROOT = Path(__file__).resolve().parents[1]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
RECORD = ROOT / "tests" / "stored" / "surface.txt"
JOBS = """
fit poisson visits.csv --target mdvis --out {scratch}/model.json
predict {scratch}/model.json visits.csv
fit logistic wdbc.csv --target diagnosis --cv 3 --path-length 3 --out {scratch}/model.json
predict {scratch}/model.json wdbc.csv
minimize (x-2)^2 --start x=1
compare x^2 --start x=1
flow x^2 --start x=1 --until 1
sample x^2 --start x=1
fokker-planck x^2 --start x=1
portfolio prices.csv
mixture effects.csv --estimate estimate --stderr stderr
design factors.csv --terms quadratic --runs 16
deconvolve blurred.png --psf gaussian:sigma=2 --out {scratch}/sharp.tif
reproduce friction
"""


def crate():
    """From rustdoc's pages, which leave out what is hidden. Their own items come before the implemented traits."""
    line = [
        "cargo",
        "doc",
        "--quiet",
        "--release",
        "--locked",
        "--no-deps",
        "--workspace",
        "--exclude",
        "cycloid-python",
    ]
    subprocess.run(line, cwd=ROOT, check=True, env=os.environ | {"RUSTDOCFLAGS": "-D warnings"})
    folder = TARGET / "doc" / "cycloid"
    for page in re.findall(r'<li><a href="([\w/]+\.\w+\.html)"', (folder / "all.html").read_text(encoding="utf-8")):
        text = re.split(
            r'<h2 id="(?:\w+-implementations|implementors|foreign-impls)"', (folder / page).read_text("utf-8")
        )[0]
        name = re.sub(r"\w+\.(\w+)\.html", r"\1", page).replace("/", "::")
        yield f"rust {name}"
        for member in re.findall(r'id="(?:method|tymethod|structfield|variant|associatedconstant)\.(\w+)"', text):
            yield f"rust {name}::{member}"


def with_parameters(path, function):
    yield path
    if inspect.isfunction(function):
        yield from (f"{path} {name}" for name in inspect.signature(function).parameters if name not in ("self", "cls"))


def package():
    for module in (cycloid, cycloid.models, cycloid.sklearn):
        for name in getattr(module, "__all__", [name for name in vars(module) if name[0].isupper()]):
            item, path = getattr(module, name), f"python {module.__name__}.{name}"
            yield from with_parameters(path, item)
            for owner in item.__mro__ if inspect.isclass(item) else []:
                members = dict.fromkeys(inspect.get_annotations(owner)) | vars(owner)
                for key, member in members.items() if owner.__module__.startswith("cycloid") else []:
                    if key == "__init__" and not dataclasses.is_dataclass(owner):
                        forwards = inspect.isfunction(item.__init__) and inspect.getfullargspec(item.__init__).varkw
                        yield from with_parameters(path, member if forwards else item.__init__)
                    elif not key.startswith("_"):
                        yield from with_parameters(f"{path}.{key}", getattr(member, "__func__", member))


def run(*arguments):
    line = [TARGET / "release" / "cycloid", *arguments]
    return subprocess.run(line, cwd=ROOT / "examples", check=True, capture_output=True, encoding="utf-8").stdout


def flags():
    for command in re.findall(r"^  (?!help)([a-z-]+)  ", run("--help"), re.MULTILINE):
        yield f"command {command}"
        yield from (
            f"command {command} {flag}" for flag in re.findall(r"^ +(?:-\w, )?(--[\w-]+)", run(command, "-h"), re.M)
        )


def keys(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from keys(inner, f"{path}.{key}")
    elif isinstance(value, list) and value:
        yield from keys(value[0], f"{path}[]")


def fields():
    with tempfile.TemporaryDirectory() as scratch:
        for job in map(shlex.split, JOBS.format(scratch=scratch).strip().splitlines()):
            yield from keys(json.loads(run(*job, "--json")), f"json {job[0]}")


def shown_in(pages):
    """The names and flags in the pages' code, whether blocks or spans."""
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    code = " ".join(re.findall(r"(?ms)^```.*?^```|`[^`]+`", text))
    return {*re.findall(r"\w+", code), *re.findall(r"[\w-]+", code)}


def last_name(line):
    return re.findall(r"[\w-]+", line)[-1]


def main(is_recording):
    existing = {*crate(), *package(), *flags(), *fields()}
    manual = shown_in([ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])
    recorded, steps = set(RECORD.read_text(encoding="utf-8").splitlines()), shown_in([ROOT / "CHANGELOG.md"])
    if lost := sorted(line for line in recorded - existing if last_name(line) not in steps):
        sys.exit("\n".join(["these names have gone, and CHANGELOG.md has no upgrade step for them:", *lost]))
    # A name stays promised even after the manual stops showing it.
    promised = {line for line in existing if line in recorded or last_name(line) in manual}
    if is_recording:
        RECORD.write_text("".join(f"{line}\n" for line in sorted(promised)), encoding="utf-8")
    elif new := sorted(promised - recorded):
        sys.exit("\n".join(["the manual shows names that are not recorded; run scripts/surface.py --record:", *new]))


if __name__ == "__main__":
    main("--record" in sys.argv[1:])
