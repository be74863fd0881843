"""The examples in the README and the docs run as they are written.

A page runs from top to bottom in a folder of its own, which holds a copy of `examples`. Its `python` blocks share one
namespace. In its `sh` blocks, the lines that call the command are run and must exit with 0, or with the status in a
closing `# exit 1`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)[^\n]*\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:cycloid|cargo run --release --) ((?:.*\\\n)*.*)", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


@each_page
def test_the_examples_run(page, executable, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(executable.parent), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            # The blank lines make a traceback show the page's own line.
            exec(compile("\n" * text.count("\n", 0, block.start(2)) + code, page, "exec"), namespace)
        for arguments in COMMAND.findall(code) if language == "sh" else []:
            status = re.search(r"# exit (\d+)", arguments)
            line = ["bash", "-o", "pipefail", "-c", f"cycloid {arguments}"]
            done = subprocess.run(line, capture_output=True, encoding="utf-8", timeout=120, check=False)
            assert done.returncode == (int(status[1]) if status else 0), f"cycloid {arguments}\n{done.stderr}"


def prose_of(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_rust_of_the_readme_is_a_doctest():
    readme, guide = ((ROOT / name).read_text(encoding="utf-8") for name in ("README.md", "docs/rust.md"))
    (program,) = [code for language, code in BLOCK.findall(readme) if language == "rust"]
    assert ("rust", program) in BLOCK.findall(guide)


def test_the_python_reference_is_current():
    subprocess.run([sys.executable, ROOT / "scripts" / "reference.py", "--check"], check=True)
