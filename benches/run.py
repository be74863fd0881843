"""Runs the benchmarks, each in its own process, and prints their tables as Markdown.

python benches/run.py [NAME ...]
"""

import subprocess
import sys
from pathlib import Path

SCRIPTS = {
    path.stem: path
    for path in sorted(Path(__file__).parent.glob("*.py"))
    if path.stem != "run" and 'if __name__ == "__main__"' in path.read_text(encoding="utf-8")
}


def main(names):
    if unknown := [name for name in names if name not in SCRIPTS]:
        sys.exit(f"no benchmark named {', '.join(unknown)}; choose from: {', '.join(SCRIPTS)}")
    failed = []
    for name in names or SCRIPTS:
        print(f"\n# {name}\n", flush=True)
        if subprocess.run([sys.executable, SCRIPTS[name]], check=False).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
