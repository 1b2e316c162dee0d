"""Estimates of u* Sigma u and u* inv(Sigma) u, for each sample eigenvector u.

Those are the best eigenvalues to put with the sample's eigenvectors. Leaving out one row at a
time gives theta(z) = sum of u* Sigma u / (l - z) from the data alone (Ledoit and Peche 2011).
At a z just above an eigenvalue, its real and imaginary parts fix a local straight line through the
wanted numbers. Such lines correct a linear shrinkage, by as much as they exceed their noise.
"""

from collections.abc import Callable

from rmtjax._core.arrays import Array
from rmtjax._core.either import epsilon, may, namespace
from rmtjax.estimators._sample import Sample, entry, least, times, total

# These were chosen on 15 population spectra at shapes from 30 x 8 to 2000 x 200. A change of a
# third in any of them moves the average error by 2% or less.
PASSES = 3
BANDWIDTH = 1.9  # relative to an eigenvalue, before its dependence on the sizes
LEAST_WIDTH = 4  # relative to the small eigenvalues, where dof = p
LEAST_SHARE = 0.3  # of a first estimate or its eigenvalue, that the corrections leave
BALANCE = 1.4  # the eigenvalue at which larger and smaller ones bear alike on the local line
SLOPE_RIDGE = 0.25
CHANCE = 1.2  # in noise variances, how much of a correction is put down to chance


def best_eigenvalues(sample: Sample, precision: bool) -> tuple[Array, Array, Array, Array]:
    """One for each eigenvalue and one for the null space: of u* Sigma u, then for the loss."""
    values, count, dof, p, slope = sample[:5]
    xp, root, gap = namespace(values), count**0.5, abs(dof - p)
    low = entry(values, count - 1 - root // 1 * (count > 1))
    width = values * (BANDWIDTH * ((dof + p - gap) / (dof + p + gap)) ** 0.5 * count ** (-1 / 3))
    # Where dof is near p the smallest eigenvalues are too sparse for a relative bandwidth.
    width = width + LEAST_WIDTH * low / (1 + gap / root) ** 2
    height, active = 1j * width, values > 0
    z = values + height
    kernel = values[..., None] / (values[..., None] - z[..., None, :])
    trace = kernel.sum(-2)
    theta = sample.theta(kernel, trace)
    # Inverse noise variances, up to each loss's own factor. Few eigenvalues call for caution.
    sharpness = active * width**2 * (dof**2 / (0.4 + 3.5 / root))

    # The errors e of a guess have a known sum of e (l / (l - z) - offset), for any offset. It is 1
    # for a small z, to be deaf to the errors of large eigenvalues, and 0 for a large z. If they are
    # a + b (l - Re z) nearby, the sum is a level + b tilt, which `solver` solves for a.
    offset = BALANCE / (BALANCE + values)
    level = trace - p * offset
    tilt = height * trace + (SLOPE_RIDGE * width * trace.imag + (p + p / BALANCE) * offset * values)
    solver = tilt.conj()
    solver = solver / (level * solver).imag
    linear = slope * values + (1 - slope)
    variances = _refined(
        linear,
        LEAST_SHARE * xp.minimum(linear, values),
        z * (theta - slope * trace) + (1 - slope) * (p - trace),
        (kernel - offset[..., None, :], solver),
        lambda new: sharpness / (abs(z) * new),
        values,
    )
    null = 0 * count
    if may((count < p) | (count < values.shape[-1])):
        null = _null_variance(sample, variances, low)
        variances = xp.where(active, xp.maximum(variances, null), null)  # as the truth tends to be
    if not precision:
        return variances, null, variances, null

    inverses = _refined(
        1 / variances,
        LEAST_SHARE / variances,
        trace / theta * (trace - p) / z - times(1 / variances, kernel),
        (kernel, 1 / trace.imag),  # a local level, with no slope
        lambda new: sharpness * (new * trace.imag / abs(trace - p)) ** 2,
        values,
    )
    # The data say nothing of the null space's precision: it keeps its neighbour's ratio.
    low = xp.minimum(null / entry(inverses * variances, count - 1), least(1 / inverses, active))
    return variances, null, xp.where(active, 1 / inverses, low), low


def _refined(
    guess: Array,
    floor: Array,
    residual: Array,
    equations: tuple[Array, Array],
    sharpness_at: Callable[[Array], Array],
    values: Array,
) -> Array:
    """`guess` plus a change with change @ kernel = residual, as far as that is more than noise.

    Each pass takes the local solutions through Wiener's filter, on relative changes.
    """
    xp, (kernel, solver), lowest = namespace(guess), equations, floor - guess
    step = xp.maximum((residual * solver).imag, lowest)
    new = guess + step
    new = new + (new <= 0)  # only a zero eigenvalue, which has no weight
    weights = sharpness_at(new)
    # The large eigenvalues, which make most of the error, are judged by their own evidence.
    judges = xp.concatenate([xp.sign(values)[..., None], (values**2)[..., None]], -1)
    shares = judges.mT * (weights / (1 + values**2))[..., None, :]
    shares = shares / times(weights, judges)[..., None]
    weights, change = weights / new**2, 0 * guess
    for done in range(PASSES):
        if done:
            step = xp.maximum(((residual - times(change, kernel)) * solver).imag, lowest - change)
        excess = xp.maximum(times(weights * step**2 - CHANCE, judges), 0)
        if not may(excess):
            break
        signal = times(excess, shares)
        change = change + step * signal / (signal + 1)
    return guess + change


def _null_variance(sample: Sample, variances: Array, low: Array) -> Array:
    """From theta just below zero. Where columns depend, as much as one row could add."""
    xp, values, active = namespace(variances), sample.values, sample.values > 0
    smallest, nulls = least(variances, active), sample.p - sample.count
    nearness = active / (values + low)
    kernel = values * nearness
    rest = sample.theta(kernel[..., None], total(kernel)) - total((variances - smallest) * nearness)
    null = rest / (total(nearness) + nulls / low)
    null = xp.where(nulls > 0, xp.maximum(null, 1e-3 * smallest), smallest / sample.dof)
    rounding = 4 * (sample.p + 16) ** 0.5 * epsilon(values) * entry(values, 0 * nulls)
    return xp.maximum(null, xp.minimum(smallest, rounding))
