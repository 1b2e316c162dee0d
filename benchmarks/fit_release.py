"""The time of `fit_spikes` beside another version's, which runs in turn in a process of its own.

python -m benchmarks.fit_release OTHER_CHECKOUT [small | large | compile]
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

import rmtjax as rj
from benchmarks.fit_speed import once, spiked
from benchmarks.timing import print_header, print_row, race


def small():
    scales = np.exp(0.5 * np.random.default_rng(0).standard_normal(50))
    for size, shape in ("100 x 50", (100, 50)), ("1,000 of 100 x 50", (1000, 100, 50)):
        for noise, scale in ("white", 1), ("unequal columns", scales):
            for signal, spikes in ("no spike", ()), ("three spikes", (10, 6, 4)):
                X = spiked(*shape, spikes=spikes) * scale
                best = race({"fit": lambda X=X: rj.fit_spikes(X)}, 0.7, 4)["fit"]
                yield f"{size}, {noise}, {signal}", best


def large():
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((5000, 5)) @ rng.standard_normal((5, 2000))
    X = rng.poisson(np.geomspace(0.2, 20, 2000) * np.exp(factors / 20)).astype(float)
    rj.fit_spikes(X[:700, :600])
    yield "5,000 x 2,000 counts", once(lambda: rj.fit_spikes(X))[0]


def compiling():
    X = np.zeros((128, 32), np.float32)
    programs = {
        'compiling `noise="white"`': lambda X: rj.fit_spikes(X, noise="white"),
        'compiling `noise="auto"`': rj.fit_spikes,
        "compiling a spike's gradient": jax.grad(lambda X: rj.fit_spikes(X, rank=2).spikes[0]),
    }
    rj.eigh(np.eye(32, dtype=np.float32))
    for name, program in programs.items():
        start = time.perf_counter()
        jax.jit(program).lower(X).compile()
        yield name, time.perf_counter() - start


GROUPS = {"small": small, "large": large, "compile": compiling}


def timed_in(checkout, group):
    """The benchmarks are always this checkout's, and the package is the other's."""
    code = (
        f"import sys; sys.path.insert(0, {str(checkout)!r}); import rmtjax; sys.path.pop(0); "
        f"from benchmarks.fit_release import *; print(json.dumps(dict(GROUPS[{group!r}]())))"
    )
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))


if __name__ == "__main__":
    print_header("Work", "This version, ms", "The other, ms", "Ratio")
    for group in sys.argv[2:] or GROUPS:
        ours, other = (timed_in(Path(path).resolve(), group) for path in (".", sys.argv[1]))
        for name, seconds in ours.items():
            cells = (f"{1e3 * t:,.{1 if t < 0.1 else 0}f}" for t in (seconds, other[name]))
            print_row(name, *cells, f"{other[name] / seconds:.1f}")
