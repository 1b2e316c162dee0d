"""The spiked fit of each weight matrix of a network."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import entr

from rmtjax._core.arrays import Array, beta_of
from rmtjax._core.stopping import checkpoint
from rmtjax.inference.fit import fit_spikes
from rmtjax.linalg import Spectrum, spectrum
from rmtjax.networks.parameters import Parameter, parameters_of
from rmtjax.networks.result import LayerFit, LayerFits

# Singular values from a Gram matrix in float64 are lost below this share of the largest.
GRAM_PRECISION = 1e-6
# A fall by this factor, to what rounding could give, marks a matrix of exactly lower rank.
CLIFF = 8
LEAST_TAIL, MOST_TAILS = 10, 200


def fit_layers(parameters: Any, alpha: float = 0.01) -> LayerFits:
    """How much of each weight matrix of a network stands out from noise.

    Each matrix's singular values get the test of `fit_spikes`. A convolution counts as a matrix
    of its outputs against all its other axes. Vectors, biases and whole numbers are left out.

    Args:
        parameters: a Flax or Equinox pytree or module; a PyTorch module or state dict; or the path
            of a safetensors file, or of a folder of them, which is read an array at a time.
        alpha: the chance of finding a spike anywhere in a freshly initialised model.

    >>> rng = np.random.default_rng(0)
    >>> noise = rng.normal(size=(96, 64))
    >>> update = rng.normal(size=(96, 4)) @ rng.normal(size=(4, 64))
    >>> fits = fit_layers({"fresh": noise, "lora": update, "tuned": noise + update})
    >>> [layer.spikes for layer in fits]
    [0, 4, 4]
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {alpha}.")
    found = parameters_of(parameters)
    matrices = [parameter for parameter in found if min(parameter.matrix_shape) > 1]
    layers = [layer for parameter in matrices if (layer := _decomposed(parameter))]
    if not layers:
        raise ValueError(
            f"There is no floating-point weight matrix among the {len(found)} arrays found. Pass "
            "a pytree, a state dict, or a safetensors file or folder, and dequantise whole numbers."
        )
    # Layers of one shape are tested as a stack, which costs little more than one of them.
    rows, stacks = [layer.row for layer in layers], defaultdict(list)
    for place, layer in enumerate(layers):
        if layer.values is not None:
            stacks[len(layer.values), layer.dof, layer.beta].append(place)
    for places in stacks.values():
        tested = _tested([layers[place] for place in places], alpha / len(layers))
        for place, row in zip(places, tested, strict=True):
            rows[place] = row
    return LayerFits(tuple(rows), len(found) - len(rows), alpha)


class _Layer(NamedTuple):
    """If there are `values`, the row is finished by a test of those squared singular values."""

    row: LayerFit
    values: Array = None
    dof: int = 0
    beta: int = 1


def _decomposed(parameter: Parameter) -> _Layer | None:
    checkpoint()
    if (matrix := parameter.matrix()) is None:
        return None
    row = LayerFit(parameter.name, parameter.shape, parameter.matrix_shape, -1, *[math.nan] * 4)
    # Dead and pruned units would narrow the noise that is left.
    is_alive = matrix != 0
    shorter, longer = sorted(int(is_alive.any(axis).sum()) for axis in (0, 1))
    if not shorter:
        return _Layer(row._replace(spikes=0, share=0.0, effective_rank=0.0, edge=0.0))
    # As a stack of one, so that values that are not finite give NaN and no error.
    values = spectrum(matrix[None], center=False).eigenvalues[0] * len(matrix)
    if not values[0] > 0:
        return _Layer(row)
    values = _above_rounding(values[:shorter], _precision(matrix))
    singular = np.sqrt(values)
    row = row._replace(effective_rank=math.exp(entr(singular / singular.sum()).sum()))
    if _holds_throughout(lambda entries: entries == matrix[0, 0], matrix):  # a fresh norm's gains
        return _Layer(row._replace(spikes=0, share=0.0, edge=float(singular[0])))
    if len(values) <= max(shorter // 2, 1):
        return _Layer(row._replace(spikes=len(values), share=1.0, edge=0.0))
    return _Layer(row, values, longer, beta_of(matrix))


def _tested(layers: list[_Layer], alpha: float) -> Iterator[LayerFit]:
    """The finished rows of layers that have one shape."""
    sample = Spectrum([layer.values for layer in layers], dof=layers[0].dof, beta=layers[0].beta)
    fit = fit_spikes(sample, alpha=alpha, method="inversion")
    dof, p = (np.maximum(side - fit.rank, 1) for side in (fit.spectrum.dof, fit.spectrum.p))
    edges = np.sqrt(fit.noise_variance / fit.spectrum.dof) * (dof**0.5 + p**0.5)
    for (row, values, *_), rank, edge, no_bulk in zip(
        layers, fit.rank.tolist(), edges, np.asarray(fit.noise.no_bulk), strict=True
    ):
        row = row._replace(spikes=rank, share=float(values[:rank].sum() / values.sum()))
        if no_bulk:
            yield row._replace(tail_exponent=tail_exponent(values))
        else:  # Marchenko-Pastur's edge, but never on the wrong side of a value that was judged
            low, high = np.sqrt([values[rank], values[rank - 1] if rank else np.inf])
            yield row._replace(edge=float(np.clip(edge, low, high)))


def _holds_throughout(test: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray) -> bool:
    """Row by row, since the first usually fails."""
    return all(test(row).all() for row in matrix)


def _precision(matrix: np.ndarray) -> float:
    """That of the narrowest type that holds the values: half precision is often widened."""

    def fits(dtype: Any) -> bool:
        with np.errstate(over="ignore"):
            return _holds_throughout(lambda row: row.astype(dtype) == row, matrix)

    narrower = [] if np.iscomplexobj(matrix) else [jnp.bfloat16, np.float16, np.float32]
    dtype = next((one for one in narrower if one == matrix.dtype or fits(one)), matrix.dtype)
    return float(jnp.finfo(dtype).eps)


def _above_rounding(values: np.ndarray, precision: float) -> np.ndarray:
    """Squared singular values, without those that only rounding keeps from zero."""
    is_lost = values[1:] <= values[0] * GRAM_PRECISION**2
    is_rounding = values[1:] <= np.minimum(values[0] * precision**2, values[:-1] / CLIFF**2)
    return values[: 1 + np.argmax(np.append(is_lost | is_rounding, True))]


def tail_exponent(values: np.ndarray) -> float:
    """The a for which the top of these descending values has a density like x^-a.

    It is the maximum likelihood estimate, on the tail that is nearest to a power law in
    Kolmogorov's distance (Clauset, Shalizi and Newman 2009).
    """
    logs, last = np.log(values), len(values) - 1
    sizes = np.unique(np.geomspace(min(LEAST_TAIL, last), last, MOST_TAILS).round().astype(int))
    heights = np.maximum(logs - logs[sizes, None], 0)
    rates = sizes / np.maximum(heights.sum(1), np.finfo(float).eps)
    shares_above = np.minimum((np.arange(len(values)) + 0.5) / sizes[:, None], 1)
    distances = abs(np.exp(-rates[:, None] * heights) - shares_above).max(1) + 0.5 / sizes
    return float(1 + rates[distances.argmin()])
