"""Correlation between neighbouring rows, or columns: a first-order autoregression along each."""

from rmtjax._core.arrays import Array
from rmtjax._core.either import dot, may, namespace, reciprocal_or_zero
from rmtjax.inference.noise.tables import products

# In standard errors.
SERIAL_LIMIT = 3.3
# The effective degrees of freedom take care of a correlation smaller than this.
LEAST_CORRELATION = 0.05
# With fewer neighbours than this, their correlation cannot be told from a component.
LEAST_PAIRS = 7
# With fewer than this, correlations that come and go may be factors whose columns stand together.
MANY_PAIRS = 256
# Of the columns, those that must be correlated with their neighbours.
LEAST_SHARE = 0.15


def steps_back(kept: Array, block_starts: Array) -> Array:
    """How far back each kept position's neighbour is, past any set aside; zero if it has none."""
    xp = namespace(kept)
    places = xp.arange(kept.shape[1], dtype="int32")
    last = xp.maximum.accumulate(xp.where(kept, places, -1), axis=1)
    last = xp.concatenate([last[:, :1] * 0 - 1, last[:, :-1]], 1)
    return xp.where(kept & (last >= block_starts), places - last, 0)


def _along(vector: Array, array: Array, axis: int) -> Array:
    shape = [len(vector)] + [1] * (array.ndim - 1)
    shape[axis] = vector.shape[1]
    return vector.reshape(shape)


def neighbours(array: Array, back: Array, axis: int = 1) -> Array:
    """Each position's neighbour. Where it has none the value is arbitrary."""
    xp = namespace(array)
    if not may(back > 1):
        return xp.roll(array, 1, axis)
    index = xp.arange(back.shape[1], dtype=back.dtype) - back
    return xp.take_along_axis(array, _along(index, array, axis), axis)


def neighbour_products(block: Array, back: Array, axis: int) -> Array:
    """The sum of products of each row, or column, with its neighbour."""
    if may(back > 1):
        return products(block, neighbours(block, back, axis), axis) * (back > 0)
    xp, before = namespace(block), (slice(None),) * axis
    sums = products(block[(*before, slice(1, None))], block[(*before, slice(-1))], axis)
    return xp.concatenate([xp.zeros((len(sums), 1), sums.dtype), sums], 1) * (back > 0)


def filtered(array: Array, lag: Array, back: Array, axis: int = 1) -> Array:
    """The innovations of a unit-variance autoregression, with a coefficient for each position."""
    if not may(lag != 0):
        return array
    lag = _along(lag, array, axis)
    return (array - lag * neighbours(array, back, axis)) * (1 - lag**2) ** -0.5


def mean_over_pairs(values: Array, back: Array) -> tuple[Array, Array]:
    """The mean over positions that have a neighbour, and their number."""
    pairs = (back > 0).astype(values.dtype)
    count = pairs.sum(1)
    return dot(values, pairs) * reciprocal_or_zero(count), count


def is_serial(correlations: Array, back: Array, length: Array) -> Array:
    """Is their mean beyond chance, if each comes from `length` independent products?"""
    mean, pairs = mean_over_pairs(correlations, back)
    return (pairs >= LEAST_PAIRS) & (mean**2 * pairs * length > SERIAL_LIMIT**2)


def coefficients(
    correlations: Array, back: Array, length: Array, *, vary: bool, is_chain: Array = True
) -> Array:
    """Zero unless serial. If they `vary` beyond chance, each is only pulled towards the mean.

    A few that vary are serial only where the first guess has seen that the columns form a chain.
    """
    xp, (mean, pairs) = namespace(back), mean_over_pairs(correlations, back)
    lag = mean[:, None] + 0 * correlations
    serial = is_serial(correlations, back, length) & (abs(mean) > LEAST_CORRELATION)
    if vary:
        spread = mean_over_pairs((correlations - lag) ** 2, back)[0] * length
        noise = (1 - correlations.clip(-1, 1) ** 2) ** 2
        limit = 1.4 + 2 * (2 / xp.maximum(pairs, 1)) ** 0.5
        real = spread > limit * mean_over_pairs(noise, back)[0]
        own = (lag + (correlations - lag) * (1 - noise * reciprocal_or_zero(spread)[:, None])).clip(
            -0.95, 0.95
        )
        lag = xp.where(real[:, None], own, lag)
        # Taking out many such factors leaves a little correlation behind, too.
        plain = ~real & (abs(mean) > 2 * LEAST_CORRELATION)
        serial &= plain | is_chain | (pairs >= MANY_PAIRS)
        # A few correlated runs are factors, however strong: most neighbours must take part.
        chance = 2 * length[:, None] ** -0.5
        signs = (correlations / chance).clip(-1, 1)
        serial &= is_serial(signs, back, 4) & (abs(mean_over_pairs(signs, back)[0]) > LEAST_SHARE)
    return lag.clip(-0.999, 0.999) * (back > 0) * serial[:, None]


def come_and_go(correlations: Array, back: Array, length: Array) -> Array:
    """Do they vary by much of their mean, and beyond chance? Those of sorted replicates do."""
    mean, pairs = mean_over_pairs(correlations, back)
    variance = mean_over_pairs((correlations - mean[:, None]) ** 2, back)[0]
    chance = (2 + SERIAL_LIMIT * (2 * reciprocal_or_zero(pairs)) ** 0.5) / length
    return variance > namespace(back).maximum(chance, mean**2 / 2)
