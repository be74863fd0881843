"""The time and memory of reading a 200 MB CSV file, beside pandas."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

COMMAND = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[1] / "target")) / "release" / "cycloid"
FILE_BYTES = 200e6
REPEATS = 3

# Each reader runs in a small process of its own, since a child inherits the peak memory of its parent.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
seconds = time.perf_counter() - began
assert done.returncode in (0, 1) and done.stdout, done.stderr
print(done.stdout if sys.argv[1] == sys.executable else seconds)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""
PANDAS = """
import sys, time, pandas, pyarrow.csv
began = time.perf_counter()
pandas.read_csv(sys.argv[1], engine=sys.argv[2])
print(time.perf_counter() - began)
"""


def full_precision(rng, rows):
    return pd.DataFrame(rng.normal(size=(rows, 50))).add_prefix("x")


def short_numbers(rng, rows):
    return (100 * full_precision(rng, rows)).round(2)


def with_text(rng, rows):
    table = short_numbers(rng, rows).iloc[:, :16]
    levels = ["north", "south", "east", "west"]
    return table.assign(**{f"group{k}": rng.choice(levels, rows) for k in range(4)})


def write(path, make):
    """Repeats a block of rows until the file has its size, and returns the bytes of the model's matrix."""
    table = make(np.random.default_rng(0), 20_000)
    block = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(table), block, options)
    block = block.getvalue().to_pybytes()
    copies = round(FILE_BYTES / len(block))
    with path.open("wb") as file:
        file.write(f"{','.join(table.columns)}\n".encode())
        file.writelines([block] * copies)
    return 8 * copies * pd.get_dummies(table.drop(columns="x0")).size


def measure(*line):
    """The least seconds and the least peak bytes."""
    runs = [subprocess.check_output([sys.executable, "-c", MEASURE, *line]).split() for _ in range(REPEATS)]
    return np.array(runs, dtype=float).min(axis=0)


def main():
    print("| File | cycloid | pandas | ratio | pandas, pyarrow engine | ratio | Matrix | Peak memory | ratio |")
    print("|---|---|---|---|---|---|---|---|---|")
    cases = {"50 columns, 17 digits": full_precision, "50 columns, 5 digits": short_numbers}
    cases["16 columns, 5 digits; 4 of text"] = with_text
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, make in cases.items():
            matrix = write(path, make)
            ours, peak = measure(COMMAND, "fit", "linear", path, "--target", "x0", "--l2", "1", "--max-time", "0")
            peers = [measure(sys.executable, "-c", PANDAS, path, engine)[0] for engine in ("c", "pyarrow")]
            times = " | ".join(f"{theirs:.2f} s | {ours / theirs:.2f}" for theirs in peers)
            memory = f"{matrix / 1e6:.0f} MB | {peak / 1e6:.0f} MB | {peak / matrix:.2f}"
            print(f"| {name} | {ours:.2f} s | {times} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
