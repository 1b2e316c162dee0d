"""The GPU kernels' machine code for an H100: registers, spills and instructions. It needs no GPU.

python -m benchmarks.gpu_code, with the `cuda` extra. Instructions are counted, and are not a time.
"""

import functools
import math
import os
import re
import subprocess
import tempfile
from importlib import metadata
from typing import NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import triton
from triton.backends.compiler import GPUTarget

from benchmarks.timing import print_header, print_row
from rmtjax.linalg.gpu import solvers
from rmtjax.linalg.gpu.verdicts import DENSE_SIZES, DTYPES

# The QR iteration's rotations over p², and its sweeps over p: the most that the interpreter
# showed for a tile of hard matrices above p = 8.
ROTATIONS, SWEEPS = 1.55, 2.5
COUNT = 1024


class Code(NamedTuple):
    registers: int
    spilt_bytes: int
    instructions: int
    main_loop: int  # of the loops with no other inside, the one with the most multiplications


def launches(solve, *stacks):
    """The kernel, arguments, results, grid, warps and constants of each launch."""
    found = []

    def record(kernel, arguments, results, grid, warps, **constants):
        found.append((kernel, arguments, results, grid, warps, constants))
        return [jnp.zeros(result.shape, result.dtype) for result in results]

    with mock.patch.object(solvers, "launch", record), jax.enable_x64(True):
        jax.eval_shape(lambda *stacks: solve(*stacks), *stacks)
    return found


def code_of(kernel, arguments, results, _, warps, constants):
    names = {"float32": "*fp32", "float64": "*fp64", "int32": "*i32"}
    types = ["i32" if isinstance(x, int) else names[x.dtype.name] for x in (*arguments, *results)]
    return _compile(kernel, tuple(types), warps, tuple(constants.items()))


@functools.cache
def _compile(kernel, types, warps, constants):
    signature = dict(zip(kernel.arg_names, types + ("constexpr",) * len(constants), strict=True))
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(types) if kind[0] == "*"}
    source = triton.compiler.ASTSource(kernel, signature, dict(constants), aligned)
    options = {"num_warps": warps, "num_stages": 1, "enable_fp_fusion": True}
    tool = triton.knobs.nvidia.cuobjdump.path
    # JAX assembles the kernels with CUDA's assembler, and not with the one that Triton brings.
    assembler = metadata.distribution("nvidia-cuda-nvcc").locate_file("nvidia/cu13/bin/ptxas")
    with (
        tempfile.TemporaryDirectory() as folder,
        triton.knobs.cache.scope(),
        mock.patch.dict(os.environ, TRITON_PTXAS_PATH=str(assembler)),
    ):
        triton.knobs.cache.dir = folder
        with open(binary := os.path.join(folder, "kernel.cubin"), "wb") as file:
            file.write(triton.compile(source, GPUTarget("cuda", 90, 32), options).asm["cubin"])
        command = [tool, "-res-usage", "-sass", binary]
        text = subprocess.check_output(command, text=True, env={"PATH": os.path.dirname(tool)})
    lines = re.findall(r"/\*[0-9a-f]{4,}\*/([^;]*);", text)
    jumps = [(re.search(r"BRA.*0x([0-9a-f]+)", line), end) for end, line in enumerate(lines)]
    loops = [(int(to[1], 16) // 16, end) for to, end in jumps if to and int(to[1], 16) < 16 * end]
    inner = [lines[a : b + 1] for a, b in loops if not any(a <= c and d < b for c, d in loops)]
    main = max(inner, key=lambda loop: len(re.findall("[FD](MUL|FMA)", "".join(loop))))
    registers, spilt = map(int, re.search(r"REG:(\d+) STACK:(\d+)", text).groups())
    return Code(registers, spilt, len(lines), len(main))


def instructions_a_matrix(solver, dtype, p):
    """Warp instructions in Triton's kernels, and the code of each launch."""
    total, codes = 0, []
    for launch in launches(solver, jax.ShapeDtypeStruct((COUNT, p, p), dtype)):
        kernel, arguments, _, grid, warps, constants = launch
        codes.append(code := code_of(*launch))
        match kernel.__name__:
            case "screen":
                blocks = math.ceil(p / constants["SIDE"])  # and each is compared with the diagonal
                each = code.instructions * blocks**2 + 17 * p * blocks
            case "reduce" | "expand":
                steps = constants["STOP"] - constants["P"] + arguments[-1]
                each = code.instructions + code.main_loop * (steps - 1)
            case "iterate":  # besides the sweeps: deflation after each, and sorting
                each = code.main_loop * ROTATIONS * p * p + 150 * SWEEPS * p + 8 * p * p
            case "rotate":
                each = code.main_loop * (ROTATIONS * p * p / constants["K"] + SWEEPS * p)
        total += each * warps * math.prod(grid) / COUNT
    return total, codes


def main():
    print(f"Triton {triton.__version__}, for an H100.")
    print_header("Function", "Precision", "p", "Instructions", "Most registers", "Bytes spilt")
    for solver in solvers.eigvalsh, solvers.eigh:
        for dtype in DTYPES:
            for p in DENSE_SIZES:
                total, codes = instructions_a_matrix(solver, dtype, p)
                registers, spilt, *_ = map(max, zip(*codes, strict=True))
                print_row(f"`{solver.__name__}`", dtype, p, f"{total:,.0f}", registers, spilt)


if __name__ == "__main__":
    main()
