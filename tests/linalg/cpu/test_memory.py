import sys
import tracemalloc

import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import rmtjax as rj
from rmtjax._core import pieces


def with_peak(function, *arguments):
    """The result, and the most bytes that NumPy held at once."""
    function(*(argument[:20] for argument in arguments))
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "STACK_ENTRIES", 2**14)


def test_rolling_windows_are_not_copied_whole(rng):
    series = rng.standard_normal((5000, 6))
    windows = sliding_window_view(series, 200, axis=0).mT
    found, peak = with_peak(rj.spectrum, windows)
    assert peak < windows.nbytes / 20
    expected = [np.linalg.eigvalsh(np.cov(series[i : i + 200].T))[::-1] for i in (0, 2345, 4800)]
    assert_allclose(found.eigenvalues[[0, 2345, 4800]], expected, rtol=1e-12)


def test_narrow_and_broadcast_stacks_are_converted_in_pieces():
    stack = np.broadcast_to(np.ones((16, 16), "int8"), (50, 100, 16, 16))
    values, peak = with_peak(rj.eigvalsh, stack)
    assert peak < 2 * values.nbytes
    assert_allclose(values, np.broadcast_to([0] * 15 + [16], values.shape), atol=1e-13)


def test_programs_hold_no_matrices_between_their_steps():
    tables = jax.ShapeDtypeStruct((10_000, 30, 30), "float64")
    for function in rj.eigvalsh, rj.eigh, rj.spectrum:
        memory = jax.jit(function).lower(tables).compile().memory_analysis()
        assert memory.temp_size_in_bytes <= 10_000 * 30 * 8


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of resident memory from /proc")
def test_a_mapped_file_is_not_held_in_memory(python, tmp_path):
    output = python(
        f"""
        import re
        import numpy as np
        import rmtjax as rj

        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 2**10

        rj.spectrum(np.tri(20)), rj.spectrum(np.ones((99, 20, 20)))
        before = peak()
        data = np.memmap({str(tmp_path / "data")!r}, float, "w+", shape=80_000_000)
        data[0] = 1
        for shape in (-1, 20), (20, -1), (-1, 200, 20):
            found = rj.spectrum(data.reshape(shape), center=False)
            print(round(found.eigenvalues.sum() * found.dof.max(), 9))
        print(peak() - before < data.nbytes / 2**20 / 2)
        """
    )
    assert output == "1.0\n1.0\n1.0\nTrue"
