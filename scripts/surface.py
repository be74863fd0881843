"""Prints the public surface: the crate's items, the package's signatures, the flags, and the fields of the JSON.

After adding to any of them, record it: python scripts/surface.py > tests/stored/surface.txt
"""

import dataclasses
import html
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
JOBS = """
fit poisson visits.csv --target mdvis --out {scratch}/model.json
predict {scratch}/model.json visits.csv
fit logistic wdbc.csv --target diagnosis --cv 3 --path-length 3 --out {scratch}/model.json
predict {scratch}/model.json wdbc.csv
minimize x^2 --start x=1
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
        members = re.findall(r'<h[34] class="code-header">(.*?)</h[34]>', text, re.DOTALL)
        members += re.findall(r'id="structfield\.\w+".*?<code>(.*?)</code>', text, re.DOTALL)
        members += re.findall(r'item-decl"><code>(.*?)</code>', text, re.DOTALL) if "fn." in page else []
        yield f"rust {name}"
        for member in (" ".join(html.unescape(re.sub("<[^>]*>", "", member)).split()) for member in members):
            if not member.startswith("impl"):
                yield f"rust {name}: " + member.replace("( ", "(").replace(", )", ")")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])


def package():
    for module in (cycloid, cycloid.models, cycloid.sklearn):
        for name in getattr(module, "__all__", [name for name in vars(module) if name[0].isupper()]):
            item, path = getattr(module, name), f"python {module.__name__}.{name}"
            yield f"{path}{signature(item)}" if inspect.isfunction(item) else path
            for owner in item.__mro__ if inspect.isclass(item) else []:
                members = dict.fromkeys(inspect.get_annotations(owner)) | vars(owner)
                for key, member in members.items() if owner.__module__.startswith("cycloid") else []:
                    is_constructor = key == "__init__" and not (key in vars(item) and owner is not item)
                    if (is_constructor and not dataclasses.is_dataclass(owner)) or re.match(
                        r"(?!set_\w+_request)[^_]", key
                    ):
                        yield f"{path}.{key}{signature(member) if inspect.isfunction(member) else ''}"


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


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    print(*sorted({*crate(), *package(), *flags(), *fields()}), sep="\n")
