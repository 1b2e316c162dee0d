import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from rmtjax import simulate
from rmtjax.cli.limits import draw_histogram
from rmtjax.io import simulation
from rmtjax.io.simulation import Simulation

TALK = "simulate -p 10 --dof 10 --spikes 3 --top 1 --draws 3000 --seed 5"


@pytest.fixture(scope="module")
def draws():
    return simulate.wishart_eigenvalues(5, dof=10, p=10, draws=3000, spikes=[3], top=1)


def test_the_quantiles_are_those_of_the_librarys_draws(run, draws):
    printed = json.loads(run(f"{TALK} --json"))
    np.testing.assert_allclose(printed["quantiles"][0], np.quantile(draws, printed["levels"]))
    assert f"{np.median(draws):.6g}" in run(TALK)


def test_files_hold_the_draws_however_the_run_is_cut(run, draws, monkeypatch):
    monkeypatch.setattr(simulation, "OPERATIONS_A_PIECE", 3e6)
    assert len(Simulation(p=10, dof=10, top=1, draws=3000).pieces()) > 1
    run(f"{TALK} --out d.npy --plot d.png")
    run(f"{TALK} --out d.csv")
    np.testing.assert_allclose(np.load("d.npy"), draws, 1e-13)
    np.testing.assert_array_equal(np.loadtxt("d.csv", skiprows=1, ndmin=2), np.load("d.npy"))
    assert Path("d.png").read_bytes().startswith(b"\x89PNG")
    assert sorted(os.listdir()) == ["d.csv", "d.npy", "d.png"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-p 1000000 --dof 2000000 --draws 10000000", "GB is free"),
        ("-p 100000000 --dof 200000000 --draws 1", "days"),
        ("-p 0 --dof 5", "p must be positive"),
        ("-p 5 --dof nan", "dof must be positive"),
        ("-p 5", "needs dof"),
        ("jacobi -p 5 --dof 9", "needs dof2"),
        ("hermite -p 5 --spikes 2", "Only the wishart"),
        ("-p 5 --dof 5 --spikes big", "--spikes takes numbers"),
        ("-p 5 --dof 5 --top 6 --out d.npy", "top is 6"),
        ("-p 5 --dof 5 --out d.txt", ".npy or .csv"),
        ("-p 5 --dof 5 --out d.npy --plot d.doc", ".png"),
        ("-p 5 --dof 5 --out nowhere/d.npy", "nowhere/d.npy: No such file"),
        ("-p five", "'-p'"),
    ],
)
def test_an_impossible_run_gets_one_line_and_leaves_no_file(refusal, line, cause):
    assert cause in refusal(f"simulate {line}")
    assert not os.listdir()


def test_a_terminated_run_leaves_the_old_file_as_it_was(tmp_path):
    (old := tmp_path / "d.npy").write_text("old")
    line = [sys.executable, "-m", "rmtjax.cli", *TALK.split(), "--draws", "20000000", "-o", old]
    with subprocess.Popen(line, stderr=subprocess.PIPE) as process:
        while len(os.listdir(tmp_path)) < 2 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        assert (process.wait(), process.stderr.read()) == (130, b"")
    assert (os.listdir(tmp_path), old.read_text()) == (["d.npy"], "old")


@pytest.mark.parametrize(
    "asked",
    [
        {"p": 100, "dof": 50, "draws": 200},
        {"p": 100, "dof": 400, "top": 1, "spikes": (5.0,)},
        {"p": 100, "dof": 400, "top": 1},
        {"model": "hermite", "p": 10**4, "top": 1, "beta": 4},
        {"model": "jacobi", "p": 100, "dof": 50, "dof2": 300, "draws": 200},
    ],
    ids=str,
)
def test_the_limit_law_follows_the_histogram(asked):
    run, ax = Simulation(**{"draws": 4000, **asked}), Figure().subplots()
    draw_histogram(run.draw(range(run.draws)), run, ax)
    heights, edges, _ = ax.patches[0].get_data()
    curve = np.interp((edges[1:] + edges[:-1]) / 2, *ax.lines[0].get_data())
    # Sampling noise alone gives about sqrt(bins / draws) = 0.12 bin by bin, and 0.02 summed.
    assert np.abs(np.cumsum((heights - curve) * np.diff(edges))).max() < 0.05


SWALLOWED = """
import os, signal, sys
from rmtjax.cli import main
from rmtjax.io.simulation import Simulation

def draw(self, piece):
    try:
        signal.raise_signal(signal.SIGINT)
    except BaseException:
        return 0

signal.signal(signal.SIGINT, signal.default_int_handler)
Simulation.draw = draw
sys.exit(main())
"""


def test_an_interrupt_stops_the_run_even_where_exceptions_are_lost(tmp_path):
    line = [sys.executable, "-c", SWALLOWED, *TALK.split(), "-o", "d.npy"]
    run = subprocess.run(line, cwd=tmp_path, capture_output=True)
    assert (run.returncode, run.stderr, os.listdir(tmp_path)) == (130, b"", [])
