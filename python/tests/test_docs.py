"""The examples in the README and the docs run as they are written.

A page runs from top to bottom in a folder of its own, which holds a copy of `examples`. Its `python` blocks share one
namespace. In its `sh` blocks, the lines that call the command are run and must exit with 0, or with the status in a
closing `# exit 1`.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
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


@each_page
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
