"""`rmtjax check`."""

import time

import jax

from rmtjax._core.devices import cores
from rmtjax._core.routing import gpu_name, setting
from rmtjax.cli.terminal import print_table, working
from rmtjax.linalg.gpu import verdicts
from rmtjax.linalg.gpu.verdicts import DENSE_SIZES, DTYPES, MANY, Case, Verdict

SECONDS = 270
CASES = [
    Case(solver, dtype, size)
    for dtype in DTYPES
    for solver, sizes in {
        "eigvalsh": DENSE_SIZES,
        "eigh": DENSE_SIZES,
        "tridiagonal_eigvalsh": [0],
        "reduce_band": [0],
        "bisect_band": [2],
    }.items()
    for size in sizes
]


def check() -> None:
    """Show the devices, and try each GPU kernel against XLA's solver."""
    deadline = time.monotonic() + SECONDS
    try:
        devices = jax.local_devices()
    except RuntimeError as error:
        raise ValueError(f"JAX could not start: {error}") from error
    print_table(("device", "kind"), [(device, device.device_kind) for device in devices])
    print(f"\njax {jax.__version__}, {cores()} cores, RMTJAX_DEVICE={setting()}.")
    print(f"Large jobs on NumPy arrays go to the {gpu_name() or 'CPU'}.")
    if obstacle := verdicts.obstacle():
        print(f"No GPU kernel was tried. {obstacle}.")
        return
    found: dict[Case, Verdict] = {}
    with working("Trying the kernels"):
        while len(found) < len(CASES) and (seconds := deadline - time.monotonic()) > 0:
            found |= verdicts.try_out(CASES[len(found) :], seconds)
    print("\nA ratio is XLA's time over the kernel's.\n")
    headings = "kernel", "precision", "size", "ratio for 1", f"ratio for {MANY}", "verdict"
    print_table(
        headings, [(*case[:2], case.size or "any", *_cells(found.get(case))) for case in CASES]
    )


def _cells(verdict: Verdict | None) -> tuple[str, str, str]:
    if verdict is None:
        return "", "", "out of time: will be tried at its first use"
    if verdict.fault:
        return "", "", f"XLA serves: {verdict.fault}"
    least = verdict.least_count()
    outcome = "serves" if least == 0 else f"serves above {least:.0f} matrices"
    outcome = outcome if verdict.ratio_for_many > 1 else "XLA serves: it is faster"
    return f"{verdict.ratio_for_one:.2f}", f"{verdict.ratio_for_many:.2f}", outcome
