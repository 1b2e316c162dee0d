"""The eigenvalues of a sample covariance, with the shape of the data that they came from."""

import functools
from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import (
    Array,
    ArrayLike,
    as_floats,
    as_numbers,
    beta_of,
    is_jax,
    is_traced,
    untensored,
    working_dtype,
)
from rmtjax._core.blocks import as_table
from rmtjax._core.cache import compiled
from rmtjax._core.either import namespace
from rmtjax._core.pieces import Index, by_pieces, map_pieces
from rmtjax._core.precision import stored_precision
from rmtjax.linalg import cpu
from rmtjax.linalg.derivatives import gram_eigenvalues
from rmtjax.linalg.eigen import eigvalsh
from rmtjax.linalg.hermitian import as_square, failed_alone
from rmtjax.linalg.moments import (
    degrees_of_freedom,
    host_moments,
    raise_for_values,
    readable_dtype,
    suits_the_kernel,
)
from rmtjax.linalg.recognition import raise_if_covariance
from rmtjax.linalg.streams import FEW, Moments, raise_if_too_few

# Eigenvalues further from zero than this share of the largest are no rounding error.
ROUNDING_LIMIT = 1e-5


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False, init=False)
class Spectrum:
    """The `min(dof, p)` eigenvalues of a sample covariance that can differ from zero, descending.

    Args:
        eigenvalues: shape `(..., m)`, in any order, of the covariance divided by `dof`.
        dof: the degrees of freedom, n - 1 after centring. It may be fractional. If it is
            not given it is NaN, every eigenvalue is kept, and a fit estimates it.
        p: the number of variables; by default, m.
        beta: 1 if the data were real, 2 if complex.
        trace: the sum of all the eigenvalues, if only the largest are given. It needs `dof` and
            `p`. The others are then NaN, and `fit_spikes` does without them.

    `dof` and `p` are arrays with the batch's shape. Where they vary, zeros pad the eigenvalues.

    >>> Spectrum([1.0, 4.0, 0.0], dof=2).eigenvalues
    array([4., 1.])
    """

    eigenvalues: Array
    _: KW_ONLY
    dof: Array
    p: Array
    beta: int
    trace: Array = None

    def __init__(
        self,
        eigenvalues: ArrayLike,
        *,
        dof: ArrayLike = None,
        p: ArrayLike = None,
        beta: int = 1,
        trace: ArrayLike = None,
    ) -> None:
        (values,) = as_floats(eigenvalues=eigenvalues)
        dof, p, trace = untensored(dof, "dof"), untensored(p, "p"), untensored(trace, "trace")
        if values.ndim == 0 or values.shape[-1] == 0 or np.iscomplexobj(values):
            raise ValueError(
                f"eigenvalues must be real, of shape (..., m), not {values.dtype} {values.shape}."
            )
        if beta not in (1, 2):
            raise ValueError(f"beta must be 1 (real data) or 2 (complex), not {beta}.")
        if trace is not None and (dof is None or p is None or is_traced(dof, p)):
            raise ValueError("The top of a spectrum needs dof and p, not traced, beside its trace.")
        given = whole = values.shape[-1]
        p = given if p is None else p
        if not is_traced(dof, p):
            whole = _count(given if dof is None else dof, p)
        if given < whole and trace is None:
            raise ValueError(
                f"dof={dof} and p={p} give {whole} eigenvalues, and only {given} were passed. The "
                "small ones measure the noise: pass them too, or the sum of all as trace."
            )
        count = min(given, whole)
        dof = np.nan if dof is None else dof
        if is_jax(values, dof, p, trace):
            values, dof, p = as_floats(eigenvalues=values, dof=dof, p=p)
            tidy = _staged_tidy(values, count=count)
        else:
            tidy = _tidy(values, count=count)
        if failed_alone(tidy, 1):
            _raise_for_eigenvalues(np.asarray(values), count)
        dof, p = _per_member(tidy, dof, p)
        if count < whole:
            self._fill(*_with_unknown_rest(tidy, dof, p, trace, whole), beta=beta)
        else:
            self._fill(tidy, dof, p, beta=beta)

    @classmethod
    def from_covariance(cls, S: ArrayLike, dof: ArrayLike = None) -> "Spectrum":
        """The spectrum of covariance matrices `(..., p, p)` with `dof` degrees of freedom."""
        (matrices,) = as_floats(S=(stored := as_square(S, "S")))
        values = _without_rounding(eigvalsh(matrices), stored_precision(stored))
        return cls(values, dof=dof, beta=beta_of(matrices))

    @property
    def gamma(self) -> Array:
        """The aspect ratio p / dof."""
        return self.p / self.dof

    def tree_flatten(self) -> tuple[tuple[Array, ...], int]:
        return (self.eigenvalues, self.dof, self.p, self.trace), self.beta

    @classmethod
    def tree_unflatten(cls, beta: int, leaves: Any) -> "Spectrum":
        """Build one from `(eigenvalues, dof, p)`, and maybe a trace, as they are, unchecked."""
        self = object.__new__(cls)
        self._fill(*leaves, beta=beta)
        return self

    def _fill(self, values: Array, dof: Array, p: Array, trace: Array = None, *, beta: int) -> None:
        vars(self).update(eigenvalues=values, dof=dof, p=p, beta=beta, trace=trace)


def spectrum(X: ArrayLike | Moments, center: bool = True) -> Spectrum:
    """The spectrum of `covariance(X, center)`, through the smaller of the two Gram matrices.

    `X` is rows of samples `(..., n, p)`, or their `Moments`.

    >>> spectrum([[0, 1], [2, 5], [4, 3]]).eigenvalues
    array([6., 2.])
    """
    if isinstance(X, Moments):
        raise_if_too_few(X, center)
        moments = X if center else X.about_zero()
        values = _without_rounding(eigvalsh(moments.covariance), moments.precision)
        dof = namespace(moments.dof).maximum(moments.dof, FEW)
        return Spectrum(values, dof=dof, beta=beta_of(moments.mean))
    table = as_table(X)
    raise_if_covariance(table, "X", "For its eigenvalues, use Spectrum.from_covariance(X, dof).")
    dof, p = degrees_of_freedom(table, center), table.shape[-1]
    options = {"center": bool(center), "of_rows": table.shape[-2] < p}
    if is_jax(table):
        values = _staged_spectrum(table, count=min(dof, p), **options)
    elif suits_the_kernel(table, options["of_rows"]):
        kernel = functools.partial(cpu.host_gram_eigvalsh, **options)
        values = _top(map_pieces(kernel, [table], readable_dtype(table))[0], min(dof, p))
    else:

        def solve(index: Index) -> Array:
            moments = host_moments(table[index] if index else table, **options)
            return _top(eigvalsh(moments[None])[0], min(dof, p))

        values = by_pieces(solve, table.shape)
    if failed_alone(values, 1):
        raise_for_values(table)
    return Spectrum.tree_unflatten(beta_of(table), (values, *_per_member(values, dof, p)))


@compiled
def _staged_spectrum(table: Array, *, count: int, center: bool, of_rows: bool) -> Array:
    return _top(gram_eigenvalues(table.astype(working_dtype(table)), center, of_rows), count)


def _without_rounding(ascending: Array, precision: float) -> Array:
    """Zero for those that the rounding of a matrix stored in less precision could have made."""
    if precision <= np.finfo(ascending.dtype).eps:
        return ascending
    return ascending * (abs(ascending) > precision * ascending[..., -1:])


def _top(ascending: Array, count: int) -> Array:
    top = ascending[..., ::-1][..., :count]
    return namespace(top).where(top < 0, 0, top)


def _tidy(values: Array, *, count: int) -> Array:
    xp = namespace(values)
    ascending = xp.sort(values, axis=-1)
    rounding = ROUNDING_LIMIT * ascending[..., -1:]
    sound = (ascending[..., :1] >= -rounding) & xp.isfinite(values).all(-1, keepdims=True)
    sound &= (ascending[..., :-count] <= rounding).all(-1, keepdims=True)
    return xp.where(sound, _top(ascending, count), xp.nan)


_staged_tidy = compiled(_tidy)


def _per_member(values: Array, *numbers: ArrayLike) -> list[Array]:
    """With the batch's shape, so that `vmap` can map over a spectrum."""
    xp = jnp if is_jax(values) else np
    return [xp.full(values.shape[:-1], number, working_dtype(values))[()] for number in numbers]


def _count(dof: ArrayLike, p: ArrayLike) -> int:
    """How many eigenvalues can differ from zero, once `dof` and `p` are seen to make sense."""
    dof, p = (np.asarray(number) for number in as_floats(dof=dof, p=p))
    if not (np.all(np.isfinite(dof) & (dof > 0)) and np.all(np.isfinite(p) & (p >= 1))):
        raise ValueError(f"dof must be positive and p at least 1, but dof={dof} and p={p}.")
    return int(np.ceil(np.minimum(dof, p).max(initial=1)))


def _with_unknown_rest(top: Array, dof: Array, p: Array, trace: ArrayLike, whole: int) -> Any:
    """The leaves of a spectrum of `whole` eigenvalues, NaN where they were not given."""
    xp, (trace,) = namespace(top), _per_member(top, as_numbers(trace, "trace"))
    most = (xp.minimum(dof, p) - top.shape[-1]) * top[..., -1]
    rest = trace - top.sum(-1)
    sound = (rest > 0) & (rest <= most + 1e-3 * trace)  # the trace may have been rounded
    if not sound.ndim and not is_traced(sound) and not sound:
        raise ValueError(
            f"trace={float(trace):.6g} cannot be the sum of all {whole} eigenvalues: given these, "
            f"that is between {float(top.sum()):.6g} and {float(top.sum() + most):.6g}."
        )
    unknown = xp.full((*top.shape[:-1], whole - top.shape[-1]), xp.nan, top.dtype)
    return xp.concatenate([top, unknown], -1), dof, p, xp.where(sound, trace, xp.nan)[()]


def _raise_for_eigenvalues(values: np.ndarray, count: int) -> None:
    if not np.isfinite(values).all():
        raise ValueError("Every eigenvalue must be finite.")
    if values.min() >= -ROUNDING_LIMIT * values.max():
        raise ValueError(
            f"dof and p allow {count} non-zero eigenvalues, and there are more. Check dof, which "
            "is the number of samples less one, or leave it out to have it estimated."
        )
    raise ValueError(
        f"A covariance has no negative eigenvalues, and this has {values.min():.3g} beside "
        f"{values.max():.3g}. Pairwise deletion of missing values does that: fit the data itself."
    )
