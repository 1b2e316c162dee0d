"""Regenerate rmtjax/laws/tracy_widom.npz: `python tools/tracy_widom_tables.py`.

Painlevé II, q'' = s q + 2 q^3 with q ~ Ai, is integrated leftwards by Taylor series. With
U(s) = int_s^inf (x - s) q^2 and V(s) = int_s^inf q (Tracy and Widom 1994, 1996),

    F2 = exp(-U),   F1 = exp(-(U + V) / 2),   F4(s / sqrt 2) = exp(-U / 2) cosh(V / 2).

The logit of F and the log density are stored as polynomial pieces, with a series for each tail.
"""

from pathlib import Path

import mpmath as mp
import numpy as np

TARGET = Path(__file__).parents[1] / "rmtjax" / "laws" / "tracy_widom.npz"

# Outside this range the density and the smaller tail underflow float64.
LOW, HIGH, WIDTH, DEGREE = -28, 112, 0.5, 12
STEP = 0.25
# Going left, an error in q grows like exp(0.94 |s|^1.5), and beta = 4 needs s = -40.
DIGITS_TO_INTEGRATE, DIGITS_TO_EVALUATE = 135, 45
AIRY_IS_EXACT_FROM = 40


def painleve_series(s, q, slope, cubic=True):
    """Taylor coefficients of q and q^2 at s, as many as one step needs."""
    q, square = [q, slope], []
    while len(q) < 8 or (abs(q[-1]) + abs(q[-2])) * STEP ** len(q) > mp.eps * abs(q[0]):
        k = len(square)
        square.append(mp.fdot(q[: k + 1], q[k::-1]))
        cube = mp.fdot(square, q[k::-1]) if cubic else 0
        q.append((s * q[k] + (q[k - 1] if k else 0) + 2 * cube) / ((k + 1) * (k + 2)))
    return q, square


def integral(series, constant, sign=1):
    return [constant] + [sign * c / (k + 1) for k, c in enumerate(series)]


def value_and_slope(series, offset):
    value = slope = 0
    for c in reversed(series):
        value, slope = value * offset + c, slope * offset + value
    return value, slope


def integrate(start, stop, cubic):
    """Taylor series of U and V at each step from `start`, where q is Ai, down to `stop`."""
    s = mp.mpf(start)
    q, slope = mp.airyai(s), mp.airyai(s, derivative=1)
    with mp.extradps(int(start**1.5 / 3)):
        v = mp.mpf(1) / 3 - mp.airyai(s, derivative=-1)
    u, u_slope = (2 * s**2 * q**2 - 2 * s * slope**2 - q * slope) / 3, s * q**2 - slope**2
    steps = {}
    while s >= stop:
        series, square = painleve_series(s, q, slope, cubic)
        u_series, v_series = integral(integral(square, u_slope), u), integral(series, v, -1)
        steps[round(s / STEP)] = u_series[:40], v_series[:40]
        q, slope = value_and_slope(series, -STEP)
        u, u_slope = value_and_slope(u_series, -STEP)
        v, _ = value_and_slope(v_series, -STEP)
        s -= STEP
    return steps


def solve():
    with mp.workdps(DIGITS_TO_EVALUATE):
        right = integrate(int(1.42 * HIGH), AIRY_IS_EXACT_FROM, cubic=False)
    with mp.workdps(DIGITS_TO_INTEGRATE):
        return right | integrate(AIRY_IS_EXACT_FROM, 1.43 * LOW, cubic=True)


def logit_and_logpdf(steps, beta, s):
    stretch = mp.sqrt(2) if beta == 4 else 1
    nearest = round(s * stretch / STEP)
    (u, du), (v, dv) = (value_and_slope(f, s * stretch - nearest * STEP) for f in steps[nearest])
    if beta == 1:
        logcdf, slope = -(u + v) / 2, -(du + dv) / 2
    elif beta == 2:
        logcdf, slope = -u, -du
    else:
        logcdf = mp.log1p(2 * mp.sinh(v / 4) ** 2) - u / 2
        slope = stretch * (mp.tanh(v / 2) * dv - du) / 2
    return [logcdf - mp.log(-mp.expm1(logcdf)), logcdf + mp.log(slope)]


def pieces(functions):
    """Interpolants at Chebyshev points, in powers of s - centre: (function, piece, power)."""
    nodes = [WIDTH / 2 * mp.cospi(mp.mpf(k) / DEGREE) for k in range(DEGREE + 1)]
    inverse = mp.matrix([[x**k for k in range(DEGREE + 1)] for x in nodes]) ** -1
    centres = np.arange(LOW + WIDTH / 2, HIGH, WIDTH)
    fits = [(inverse * mp.matrix([functions(c + x) for x in nodes])).tolist() for c in centres]
    return np.array(fits, float).transpose(2, 0, 1)


def tail(functions, edge, terms=14):
    """Coefficients of log r, r^2, r, 1, 1/r, ..., 1/r^5 with r = |s|^1.5: (function, term)."""
    points = [edge * (1 - mp.mpf(k) / (3 * terms)) for k in range(terms)]
    radii = [abs(s) ** 1.5 for s in points]
    basis = mp.matrix([[mp.log(r)] + [r ** (2 - k) for k in range(terms - 1)] for r in radii])
    with mp.extradps(60):
        fit = basis**-1 * mp.matrix([functions(s) for s in points])
    fit = np.array(fit.tolist(), float).T[:, :9]
    if edge > 0:
        fit[:, 1] = 0  # only the left tail is cubic
    return fit


def moments(functions, spacing=0.125):
    """The trapezoidal rule is exact to rounding for so smooth and light-tailed a density."""
    points = [mp.mpf(s) for s in np.arange(-12, 18, spacing)]
    weights = [spacing * mp.exp(functions(s)[1]) for s in points]
    mean = mp.fdot(weights, points)
    return float(mean), float(mp.fdot(weights, [(s - mean) ** 2 for s in points]))


def main():
    steps, tables = solve(), {"range": np.array([LOW, HIGH], float)}
    for beta in (1, 2, 4):

        def functions(s, beta=beta):
            return logit_and_logpdf(steps, beta, s)

        with mp.workdps(DIGITS_TO_EVALUATE):
            tables[f"pieces{beta}"] = pieces(functions)
            tables[f"tails{beta}"] = np.stack([tail(functions, LOW), tail(functions, HIGH)], 1)
            tables[f"moments{beta}"] = np.array(moments(functions))
    np.savez(TARGET, **tables)


if __name__ == "__main__":
    main()
