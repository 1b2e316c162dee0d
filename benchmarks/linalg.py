"""The eigensolver's accuracy, then its speed, on whichever device is present."""

import jax
import jax.numpy as jnp
import numpy as np

import rmtjax as rj
from benchmarks import linalg_cpu, linalg_gpu, spectra
from benchmarks.timing import print_header, print_row
from rmtjax.linalg.families import errors, families

SIZES = 3, 8, 16, 32, 64, 128
ALLOWED = 10


def accuracy(dtypes):
    """Print the worst errors on the hard matrices, and return the worst of all."""
    print_header("worst error / (p eps norm)", "`eigvalsh`", "`eigh`", "residual", "orthogonality")
    rows = []
    for dtype in dtypes:
        found = []
        for p in SIZES:
            stack = np.stack(list(families(p, dtype).values()))
            alone = errors(stack, rj.eigvalsh(jnp.asarray(stack)))
            found.append([*alone.values(), *errors(stack, *rj.eigh(jnp.asarray(stack))).values()])
        rows.append(np.max(found, axis=(0, 2)))
        print_row(dtype, *rows[-1])
    return np.max(rows)


def main():
    platform = jax.default_backend()
    dtypes = ["float32", "complex64"] + ["float64", "complex128"] * (platform != "tpu")
    with jax.enable_x64(platform != "tpu"):
        worst = accuracy(dtypes)
    if platform == "cpu":
        spectra.main(["stacks", "single", "svd"])
        linalg_cpu.main()
    else:
        linalg_gpu.main(dtypes[::2])
    if not worst <= ALLOWED:
        raise SystemExit(f"An error is {worst:.3g} times p * eps * norm.")


if __name__ == "__main__":
    main()
