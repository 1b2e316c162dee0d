"""Forward and backward together, beside PyTorch's own: python -m benchmarks.pytorch [NAME ...]"""

import sys

import torch

import rmtjax.torch as rt
from benchmarks.timing import print_header, print_row, race

STACKS = [(1, 32), (2048, 32), (128, 128), (16, 256)]


def plain_root(S):
    values, vectors = torch.linalg.eigh(S)
    return vectors * (values + 1e-4 * values[..., -1:])[..., None, :] ** -0.25 @ vectors.mT


PAIRS = {
    "eigvalsh": (torch.linalg.eigvalsh, rt.eigvalsh),
    "eigh": (torch.linalg.eigh, rt.eigh),
    "svdvals": (torch.linalg.svdvals, rt.svdvals),
    "svd": (lambda A: torch.linalg.svd(A, full_matrices=False), rt.svd),
    "inverse_root": (plain_root, lambda S: rt.inverse_root(S, 4, 1e-4)),
}


def step(function, matrices):
    def results():
        result = function(matrices)
        return result if isinstance(result, tuple) else [result]

    cotangents = [torch.randn(part.shape, dtype=part.dtype) for part in results()]
    return lambda: torch.autograd.grad(results(), matrices, cotangents)


def main():
    torch.manual_seed(0)
    print_header("Function", "dtype", "Stack", "PyTorch, ms", "rmtjax, ms", "Ratio")
    for name in sys.argv[1:] or PAIRS:
        for dtype in (torch.float32, torch.float64):
            for count, p in STACKS:
                X = torch.randn(count, 2 * p, p, dtype=dtype)
                S = (X.mT @ X).requires_grad_()
                theirs, ours = race({f: step(f, S) for f in PAIRS[name]}, 0.2).values()
                figures = 1e3 * theirs, 1e3 * ours, theirs / ours
                print_row(name, str(dtype)[6:], f"{count} of {p} x {p}", *figures)


if __name__ == "__main__":
    main()
