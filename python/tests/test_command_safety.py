"""The command loses nothing to a signal, a full disk or a closed pipe, and refuses oversized input quickly."""

import contextlib
import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses the signals, devices and limits of Linux")

# Plain gradient descent needs many seconds for a valley this narrow.
ENDLESS = ("minimize", "1e6*(y-x^2)^2+(1-x)^2", "--start", "x=-1.2,y=1", "--method", "gradient", "--tol", 0)
WDBC = ("fit", "logistic", "wdbc.csv", "--target", "diagnosis", "--l2", 0.01)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(root, tmp_path, monkeypatch):
    shutil.copy(root / "examples/wdbc.csv", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def started(executable):
    """Starts the command, and ends it with the test."""
    with contextlib.ExitStack() as stack:

        def start(*line, **streams):
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
            process = stack.enter_context(subprocess.Popen([executable, *map(str, line)], text=True, **streams))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def capped(executable):
    """Runs the command under the shell's `ulimit` options, and returns the finished process."""

    def run(limits, *line):
        script = "".join(f"ulimit {limit}; " for limit in limits) + 'exec "$@"'
        line = ["sh", "-c", script, "sh", executable, *map(str, line), "--threads", "1"]
        return subprocess.run(line, capture_output=True, text=True, timeout=120, check=False)

    return run


def await_progress(process, checkpoint):
    """Waits for a save after the first, which holds only the start."""
    sizes, deadline = set(), time.monotonic() + 60
    while len(sizes) < 2 and process.poll() is None:
        assert time.monotonic() < deadline
        with contextlib.suppress(FileNotFoundError):
            sizes.add(os.path.getsize(checkpoint))
        time.sleep(0.002)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_gives_the_best_point_and_the_files(command, started, sent):
    endless = ("--method", "gradient:step=1e-7", "--max-iter", 10**9, "--checkpoint", "run")
    process = started(*WDBC, *endless, "--json", "--out", "m.json", "--report", "r.html")
    await_progress(process, "run")
    process.send_signal(sent)
    result = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, result["reason"], result["success"]) == (130, "interrupted", False)
    assert result["fun"] <= min(result["trace"]["fun"]) < result["trace"]["fun"][0]
    assert sorted(os.listdir()) == ["m.json", "r.html", "run", "wdbc.csv"]
    assert "did not converge (interrupted)" in command("predict", "m.json", "wdbc.csv").stderr


def test_a_signal_ends_a_command_that_waits_for_input(started):
    process = started("fit", "linear", "-", "--target", "y", "--out", "m.json", stdin=subprocess.PIPE)
    # More than a pipe holds, so the write returns only once the command is reading.
    process.stdin.write("y,x\n" + "1,2\n" * 100_000)
    process.stdin.flush()
    process.send_signal(signal.SIGINT)
    assert (process.wait(timeout=60), os.listdir()) == (130, ["wdbc.csv"])


def test_twenty_killed_runs_resume_and_reach_the_same_optimum(command, started):
    valley = "+".join(f"100*(x{k + 1}-x{k}^2)^2+(1-x{k})^2" for k in range(39))
    line = ("minimize", valley, "--start", ",".join(f"x{k}=0" for k in range(40)), "--method", "gradient", "--json")
    unbroken = json.loads(command(*line).stdout)
    rng, kills = np.random.default_rng(0), 0
    for attempt in range(60):
        process = started(*line, "--checkpoint", attempt, stdout=subprocess.DEVNULL)
        await_progress(process, str(attempt))
        time.sleep(rng.uniform(0, 0.15))
        process.kill()
        if process.wait() != -signal.SIGKILL:
            continue
        saved = json.loads(
            command(*line, "--checkpoint", shutil.copy(str(attempt), "copy"), "--max-iter", 0, status=None).stdout
        )
        resumed = json.loads(command(*line, "--checkpoint", attempt).stdout)
        # A run that had started over would have clock readings of its own.
        assert saved["nit"] > 0
        assert resumed["trace"]["time"][: saved["nit"]] == saved["trace"]["time"][: saved["nit"]]
        assert (resumed["nit"], resumed["x"]) == (unbroken["nit"], unbroken["x"])
        if (kills := kills + 1) == 20:
            break
    assert kills == 20


def test_a_foreign_damaged_or_newer_checkpoint_is_refused_and_left_intact(command, tmp_path):
    command(*WDBC, "--checkpoint", "run", "--max-iter", 2, status=1)
    sound = (tmp_path / "run").read_bytes()
    for line, stored, cause in [
        ((*WDBC[:-1], 0.02), sound, "another problem"),
        ((*WDBC, "--drop", "mean_area"), sound, "another problem"),
        (ENDLESS, sound, "another problem"),
        (WDBC, sound[:-9], "damaged"),
        (WDBC, sound[:99] + bytes([sound[99] ^ 1]) + sound[100:], "damaged"),
        (WDBC, sound.replace(b"\n\x01\0\0\0", b"\n\x63\0\0\0", 1), "newer"),
        (WDBC, b"a letter", "not a cycloid checkpoint"),
    ]:
        (tmp_path / "run").write_bytes(stored)
        assert cause in command(*line, "--checkpoint", "run", status=2).stderr
        assert (tmp_path / "run").read_bytes() == stored
    (tmp_path / "run").write_bytes(sound)
    assert json.loads(command(*WDBC, "--checkpoint", "run", "--json").stdout)["fun"] == pytest.approx(0.1029973072)


@pytest.mark.parametrize("flag", ["--out", "--report"])
def test_a_failed_write_keeps_the_old_file_and_still_prints_the_result(capped, tmp_path, flag):
    (tmp_path / "old").write_text("precious")
    done = capped(["-f 1"], *WDBC, flag, "old", "--json")
    assert (done.returncode, json.loads(done.stdout)["success"]) == (2, True)
    assert done.stderr.startswith("error: cannot write old")
    assert ((tmp_path / "old").read_text(), sorted(os.listdir())) == ("precious", ["old", "wdbc.csv"])


@pytest.mark.parametrize("line", [WDBC, (*WDBC, "--json"), ("predict", "m.json", "wdbc.csv"), ("completions", "zsh")])
def test_a_full_disk_or_a_closed_pipe_is_an_ordinary_error(command, started, line):
    command(*WDBC, "--out", "m.json")
    reading, writing = os.pipe()
    os.close(reading)
    for sink in (os.open("/dev/full", os.O_WRONLY), writing):
        process = started(*line, stdout=sink)
        os.close(sink)
        assert process.communicate(timeout=60)[1].startswith("error: cannot write standard output")
        assert process.returncode == 2


def rows(header, row, count):
    return (header + "".join(map(row.format, range(count)))).encode()


def endless(start, piece):
    """Four gigabytes of text, gzipped."""
    return gzip.compress(start) + gzip.compress(piece * (2**20 // len(piece))) * 4096


OVERSIZED = {
    "categories": ("linear", lambda: rows("y,id\n", "{0},c{0}\n", 100_001), "limit of 100000 categories"),
    "classes": ("softmax", lambda: rows("y,x\n", "{0},1\n", 1001), "limit of 1000"),
    "columns": ("linear", lambda: endless(b"y", b",x"), "limit of 1048576 fields"),
    "row": ("linear", lambda: endless(b'y,x\n1,"', b"open"), "limit of 67108864 bytes"),
    "rows": ("linear", lambda: endless(b"y,x\n", b"1,2\n"), "does not fit in memory"),
    "index": ("linear", lambda: b"1 1:1\n2 99999999999:1\n", "limit of 2147483647"),
    "huge index": ("linear", lambda: b"1 " + b"9" * 30 + b":1\n", "limit of 2147483647"),
    "shape": (
        "linear",
        lambda: (
            b"\x93NUMPY\x01\x00\x76\x00"
            + b"{'descr': '<f8', 'fortran_order': False, 'shape': (4294967296, 4294967296)}".ljust(117)
            + b"\n"
        ),
        "cut short",
    ),
}


@pytest.mark.parametrize("limit", OVERSIZED)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(capped, tmp_path, limit):
    loss, contents, message = OVERSIZED[limit]
    (tmp_path / "data").write_bytes(contents())
    done = capped(["-d 300000", "-t 20"], "fit", loss, "data", "--target", "y")
    assert done.returncode == 2, done.stderr
    assert message in done.stderr


def test_a_deeply_nested_formula_is_refused(capped):
    done = capped(["-d 300000", "-t 20"], "minimize", "(" * 50_000 + "x" + ")" * 50_000, "--start", "x=1")
    assert (done.returncode, "nested more than 200" in done.stderr) == (2, True)


def test_an_array_larger_than_the_memory_allowed_is_streamed(capped):
    x = np.tile(np.random.default_rng(0).normal(size=(1000, 100)), (100, 1))
    np.save("x.npy", x)
    np.save("y.npy", x @ np.arange(100))
    done = capped([f"-d {x.nbytes // 2 // 1024}"], "fit", "linear", "x.npy", "--target", "y.npy", "--json")
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(json.loads(done.stdout)["coef"], np.arange(100), atol=1e-3)
