"""A few values of an exact law, worked out in NumPy.

Its program takes seconds to compile and most of a second to load, and a p-value takes a few
milliseconds without it. So only a call that asks for many values uses the program. The choice
rests on the call alone, since the two ways round differently.
"""

import functools
from typing import Any

import numpy as np
from scipy import special

from rmtjax.laws._left_tail import RUN_UP

STEPS_BEFORE_COMPILING = 30_000  # of the recurrences: above one quantile's at any size
LEAST_STEPS = 250  # charged to a value: small sizes gain the most from the program
VALUES_A_QUANTILE = 12
# Each method's function of the logit, and the sign of that; a quantile has only the sign.
METHODS = {
    "_cdf": (special.expit, 1),
    "_sf": (special.expit, -1),
    "_logcdf": (special.log_expit, 1),
    "_logsf": (special.log_expit, -1),
    "_ppf": (None, 1),
    "_isf": (None, -1),
}


def is_quicker(law: Any, x: np.ndarray, method: str) -> bool:
    """True if the call asks for too little work to repay compiling."""
    if method not in METHODS:
        return False
    values = np.count_nonzero(x == x) * (1 if METHODS[method][0] else VALUES_A_QUANTILE)
    steps = max(law.size.max() + RUN_UP, LEAST_STEPS)
    return bool(values * steps < STEPS_BEFORE_COMPILING)


@np.errstate(all="ignore")  # in branches that are not taken
def evaluate(law: Any, x: np.ndarray, method: str) -> np.ndarray:
    (leaves, static), (finish, sign) = law._flatten(), METHODS[method]
    rows = np.broadcast(x, *leaves)
    members = ((law._unflatten(static, sizes), value) for value, *sizes in rows)
    if finish:
        return finish(sign * np.array([_logit(member, value) for member, value in members]))
    return np.array([_quantile(member, sign * special.logit(q)) for member, q in members])


def _logit(law: Any, x: np.float64) -> np.float64:
    low, high = law._support()
    return law._logit(x) if low < x < high else (x - law._typical()) * np.inf


def _quantile(law: Any, target: np.float64) -> float:
    """Searched for in log(x / typical)."""
    from scipy.optimize import brentq

    low, high = law._support()
    if not np.isfinite(target):
        return low if target < 0 else high if target > 0 else np.nan
    typical = law._typical()

    @functools.cache
    def excess(t: float) -> float:
        logit = np.nan_to_num(_logit(law, typical * np.exp(t)))
        return np.arcsinh(logit) - np.arcsinh(target)  # which flattens the tails

    near, far = 0.0, -np.sign(excess(0.0)) * law._spread()
    while excess(near) * excess(far) > 0:
        near, far = far, 4 * far
    return min(typical * np.exp(brentq(excess, near, far, xtol=2e-16, maxiter=500)), high)
