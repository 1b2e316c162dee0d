"""Brown's factor model of security returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, as_floats, is_traced, matmul
from rmtjax.simulate._checks import draws_dtype, whole_number
from rmtjax.simulate._draws import Sampler, run
from rmtjax.simulate._random import Source


def factor_returns(
    key: Any,
    n: int,
    p: int,
    draws: int | None = None,
    *,
    factors: int = 4,
    loading_mean: ArrayLike = 0.6,
    loading_sd: ArrayLike = 0.4,
    factor_sd: ArrayLike = 0.01257,
    noise_sd: ArrayLike = 0.0671,
    start: int = 0,
) -> Array:
    """Returns of `p` securities at `n` times: R[t, i] = sum over k of b[i, k] f[t, k] + e[t, i].

    Loadings b, factors f and noise e are independent and normal (Brown 1989). Because the loadings
    share a mean, one population eigenvalue is large and the others are equal and small. With the
    defaults and n = 80 those lie below the phase transition, so PCA shows one factor of the four
    (Harding 2008). `key`, `draws` and `start` are as in `spiked_data`.

    >>> factor_returns(0, n=80, p=200).shape
    (80, 200)
    """
    sampler = _Factors(whole_number(n, "n"), whole_number(p, "p"), whole_number(factors, "factors"))
    named = {"loading_sd": loading_sd, "factor_sd": factor_sd, "noise_sd": noise_sd}
    named["loading_mean"] = loading_mean
    numbers = as_floats(**named)
    for name, number in zip(named, numbers, strict=True):
        if number.ndim or np.iscomplexobj(number):
            raise ValueError(f"{name} must be one real number. For several, use jax.vmap.")
        if not is_traced(number) and not (np.isfinite(number) and (number >= 0 or "mean" in name)):
            raise ValueError(
                f"{name} must be finite, and no deviation is negative; it is {number}."
            )
    parameters = [number.astype(draws_dtype(key, numbers)) for number in numbers]
    returns = run(sampler, key, parameters, 1 if draws is None else draws, start)
    return returns[0] if draws is None else returns


@dataclass(frozen=True)
class _Factors(Sampler):
    n: int
    p: int
    factors: int

    @property
    def entries(self) -> int:
        return (self.n + self.factors) * (self.p + self.factors)

    def __call__(self, source: Source, parameters: Any) -> Array:
        loading_sd, factor_sd, noise_sd, loading_mean = parameters
        n, p, k, dtype = self.n, self.p, self.factors, noise_sd.dtype
        loadings = loading_mean + loading_sd * source.normal(0, (k, p), dtype)
        factors = factor_sd * source.normal(1, (n, k), dtype)
        return matmul(factors, loadings) + noise_sd * source.normal(2, (n, p), dtype)
