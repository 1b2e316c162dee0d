"""What XLA's compiler makes of rmtjax's functions for an H100. It needs no GPU, and gives no time.

JAX_PLATFORMS=cpu python -m benchmarks.gpu_programs, with the `cuda` extra.
"""

import jax

import rmtjax as rj
from benchmarks.h100 import array, census, compile_for_h100
from benchmarks.timing import print_header, print_row
from rmtjax.simulate import (
    factor_returns,
    hermite_eigenvalues,
    jacobi_eigenvalues,
    spiked_data,
    wishart_eigenvalues,
)

KEY = array(2, dtype="uint32")
# Each makes one chunk of draws.
SAMPLERS = {
    "Wishart, top, p = 1000": lambda key: wishart_eigenvalues(key, 2000, 1000, 2**16, top=1),
    "Wishart, one spike, p = 200": lambda key: wishart_eigenvalues(key, 400, 200, 2**14, [3]),
    "Wishart, two spikes, p = 200": lambda key: wishart_eigenvalues(key, 400, 200, 2**14, [3, 2]),
    "Wishart, two spikes, top, p = 10⁶": lambda key: wishart_eigenvalues(
        key, 2e6, 10**6, 64, [3, 2], top=1
    ),
    "Jacobi, p = 20": lambda key: jacobi_eigenvalues(key, 20, 40, 50, 2**14),
    "Hermite, p = 200": lambda key: hermite_eigenvalues(key, 200, 16),
    "`spiked_data`, 200 x 1000": lambda key: spiked_data(key, 200, 1000, [5, 3], 64, toeplitz=0.5),
    "`factor_returns`, 80 x 200": lambda key: factor_returns(key, 80, 200, 64),
}
STACK, TABLES = array(16384, 32, 32), array(10_000, 200, 50)


def main():
    print(f"jax {jax.__version__}, float32, for an H100.")
    print_header("Function", "Input", "Kernels", "Loops that wait", "Scratch over input")
    for function, given in (rj.eigvalsh, STACK), (rj.eigh, STACK), (rj.fit_spikes, TABLES):
        found = census(compile_for_h100(function, given))
        size, scratch = " x ".join(f"{n:,}" for n in given.shape), found.scratch / (4 * given.size)
        print_row(f"`{function.__name__}`", size, found.kernels, found.waiting_loops, scratch)
    print_header("Sampler", "Launches a chunk", "Where XLA serves")
    for name, draw in SAMPLERS.items():
        programs = (compile_for_h100(draw, KEY, kernels=kernels) for kernels in (True, False))
        print_row(name, *(f"{census(program).launches:,}" for program in programs))


if __name__ == "__main__":
    main()
