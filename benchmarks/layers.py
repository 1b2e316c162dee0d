"""`fit_layers` beside bare singular values: python -m benchmarks.layers FILE.safetensors ..."""

import sys

import numpy as np
import torch
from safetensors.torch import load_file

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race


def tiny_transformer():
    """The worst case: the test of a small matrix costs more than its singular values."""
    layers = (torch.nn.TransformerEncoderLayer(64, 4, 256) for _ in range(4))
    return torch.nn.Sequential(torch.nn.Embedding(256, 64), *layers).state_dict()


def compare(name, model, state):
    tensors = [state[fit.name].float().reshape(fit.matrix_shape) for fit in rj.fit_layers(state)]
    arrays = [tensor.numpy() for tensor in tensors]
    ours, *bare = race(
        {
            "fit_layers": lambda: rj.fit_layers(model),
            "PyTorch": lambda: list(map(torch.linalg.svdvals, tensors)),
            "NumPy": lambda: list(map(np.linalg.svdvals, arrays)),
            "rmtjax": lambda: list(map(rj.svdvals, arrays)),
        },
        least_rounds=2,
    ).values()
    print_row(name, len(arrays), ours, *bare, ours / min(bare))


def false_spikes(models=1000):
    torch.manual_seed(0)
    return sum(any(fit.spikes for fit in rj.fit_layers(tiny_transformer())) for _ in range(models))


if __name__ == "__main__":
    bare = (f"{library} svdvals, s" for library in ("PyTorch", "NumPy", "rmtjax"))
    print_header("Model", "Matrices", "fit_layers, s", *bare, "Over the fastest")
    for file in sys.argv[1:]:
        compare(file, file, load_file(file))
    tiny = tiny_transformer()
    compare("a fresh transformer of width 64", tiny, tiny)
    print("\nOf 1,000 fresh transformers, those with a spike:", false_spikes())
