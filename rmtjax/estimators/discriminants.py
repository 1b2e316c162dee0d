"""Fisher's discriminant analysis, with the number of directions tested."""

import dataclasses
import math
from typing import Any, ClassVar

import numpy as np

from rmtjax._core.arrays import Array, ArrayLike, beta_of, is_traced, untensored
from rmtjax._core.either import (
    centered,
    constant,
    epsilon,
    first,
    matmul,
    namespace,
    resized,
    squared,
)
from rmtjax._core.labels import labels_of
from rmtjax._core.precision import stored_precision
from rmtjax.estimators._checks import as_data, checked_sizes, raise_for_entries
from rmtjax.estimators._principal import decomposed
from rmtjax.estimators._results import Fitted, finished, is_alone, result_type
from rmtjax.estimators._stacks import Outcome
from rmtjax.estimators._tables import Data, each_table
from rmtjax.hypotheses import (
    as_codes,
    basis,
    check_paired,
    rounding_of,
    roy_log_pvalue,
    screened,
    split_by_group,
)
from rmtjax.inference.rank import running_maximum
from rmtjax.laws.largest_jacobi_root import RoyRoot
from rmtjax.linalg.top import with_largest_entry_positive


@result_type
class Discriminants(Fitted):
    """Directions, one a row, along which the groups have variance 1; zero past a member's rank.

    `roots` are all the eigenvalues of inv(E) H. `centres` are the groups' mean scores and `priors`
    their shares of the rows, both in the order of `classes`.
    """

    rank: Array
    components: Array
    roots: Array
    centres: Array
    priors: Array
    classes: tuple[Any, ...] = dataclasses.field(default=(), metadata={"static": True})
    AXES: ClassVar = {"components": ("LD", "columns"), "mean": ("columns",), "roots": ("LD",)}
    SCORES: ClassVar = "LD"

    def transform(self, X: ArrayLike) -> Array:
        """The scores. A NaN counts as the column's mean."""
        rows = self._centred(X)
        xp = namespace(rows)
        return matmul(xp.where(xp.isnan(rows), 0, rows), self.components.mT)

    def log_probabilities(self, X: ArrayLike) -> Array:
        """Of each class for each row, if the groups are Gaussian with one covariance."""
        scores, centres = self.transform(X), self.centres
        xp = namespace(scores)
        closeness = (
            matmul(scores, centres.conj().mT).real - squared(centres).sum(-1)[..., None, :] / 2
        )
        logs = beta_of(scores) * closeness + xp.log(self.priors)[..., None, :]
        logs = logs - constant(logs.max(-1, keepdims=True))
        return logs - xp.log(xp.exp(logs).sum(-1, keepdims=True))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class of each row. Under a trace, use `log_probabilities`."""
        logs = np.asarray(self.log_probabilities(X))
        if np.isnan(logs).any():
            raise ValueError("A member failed (its rank is -1), or X is not finite.")
        mixed = len(set(map(type, self.classes))) > 1
        return np.array(self.classes, object if mixed else None)[logs.argmax(-1)]


def discriminant_analysis(
    X: ArrayLike, groups: Any, rank: int | None = None, alpha: float = 0.01
) -> Discriminants:
    """The directions that best separate groups: the eigenvectors of inv(E) H (Fisher 1936).

    H and E are the sums of products between and within the groups. Root j is tested by Roy's exact
    law with j variables and j groups fewer, and the rank is the number of leading roots that pass.

    Args:
        X: `(..., n, p)`, NaN if missing. Constant and collinear columns are left out.
        groups: a label of any kind for each row, the same for every member, and not traced.
        rank, alpha: as in `fit_spikes`.

    >>> X = np.random.default_rng(0).standard_normal((90, 5))
    >>> X[:, 0] += np.repeat([0, 9, 18], 30)
    >>> fit = discriminant_analysis(X, np.repeat(["a", "b", "c"], 30))
    >>> print(fit.rank, fit.predict([[10, 0, 0, 0, 0]]))
    1 ['b']
    """
    table, groups = as_data(X), untensored(groups, "groups")
    if is_traced(groups) or np.ndim(groups) != 1:
        raise ValueError("groups must be one label for each row, and cannot be traced.")
    (codes, count), (n, p) = as_codes(groups, "groups"), table.shape[-2:]
    check_paired("X and groups", (n, len(codes)), X, groups)
    most = min(count - 1, p)
    if count < 2 or (isinstance(rank, int | np.integer) and rank > most):
        raise ValueError(f"{count} group(s) and {p} column(s) allow at most {most} direction(s).")
    rank, size = checked_sizes((most + 1, most + 1), False, rank, None, alpha)
    options = {"groups": count, "size": size, "alpha": float(alpha) if rank is None else None}
    options["eps"] = stored_precision(table)
    result = each_table(
        _discriminate, table, codes.astype(np.int32), chooses=True, center=True, **options
    )
    if is_alone(table, result) and result.rank < 0:
        raise_for_entries(table)
        raise ValueError(
            f"The covariance within groups is singular ({n} rows, {count} groups, {p} columns). "
            "Drop columns that are constant within groups, and groups with no values. With too few "
            "rows, give rmtjax.sklearn.ShrunkCovariance to scikit-learn's "
            "LinearDiscriminantAnalysis."
        )
    classes = np.asarray(groups, object)[np.unique(codes, return_index=True)[1]]
    result = finished(result, labels_of(X), components=0, centres=1)
    return dataclasses.replace(result, classes=tuple(classes.tolist()))


def _discriminate(
    data: Data,
    codes: Array,
    *,
    groups: int,
    size: int,
    alpha: float | None,
    eps: float,
    choices: Array = None,
) -> Outcome:
    xp, (members, n, columns) = namespace(data.tables), data.tables.shape
    (rows, mean), scale = centered(data.tables), screened(data.tables)[1]
    most = min(groups - 1, columns)
    codes = xp.where(data.present, codes, groups)  # empty rows are a group, left out
    between, within, counts = split_by_group(rows / scale, codes, groups + 1)
    between, counts = between[:, :groups], counts[:, :groups]
    error_dof = counts.sum(1, keepdims=True) - groups
    span = basis(xp.concatenate([between, within], 1), rounding_of(n, eps))
    block = span.vectors[:, :groups]
    cosines, left = (part[..., :most] for part in decomposed(matmul(block, block.conj().mT)))
    sound = (
        (span.rank > 0) & (span.rank <= error_dof[:, 0]) & (cosines[:, 0] < 1 - 16 * epsilon(rows))
    )
    sound &= counts.all(1)
    cosines = xp.where(sound[:, None], xp.maximum(cosines, 0), 0)
    roots, rank = cosines / (1 - cosines), xp.full(members, size) if choices is None else choices
    if alpha is not None and choices is None and n > groups:
        law = RoyRoot.of(min(columns, n - groups), groups - 1, n - groups, beta_of(block))
        j, zero = xp.arange(most), xp.zeros(roots.shape, int)
        sizes = span.rank[:, None] - j, groups - 1 - j + zero, error_dof + zero
        log_pvalues = xp.nan_to_num(roy_log_pvalue(law, constant(roots), *sizes))
        rank = (running_maximum(log_pvalues) < math.log(alpha)).sum(1)
    kept = (first(rank, most) & (cosines > 0))[:, None]
    counts, error_dof = counts.astype(roots.dtype), error_dof.astype(roots.dtype)
    spread = xp.where(kept, (cosines * (1 - cosines) / xp.maximum(error_dof, 1))[:, None], 1) ** 0.5
    directions = matmul(span.transform, matmul(block.conj().mT, left)) / (spread * scale.mT)
    directions = resized(kept * with_largest_entry_positive(xp.where(kept, directions, 1)), size)
    centres = matmul(between * scale / counts[..., None] ** 0.5, directions)
    priors = counts / (error_dof + groups)
    parts = mean[:, 0], rank.astype(np.int32), directions.mT, roots, centres, priors
    return Outcome(Discriminants(*parts), sound, rank)
