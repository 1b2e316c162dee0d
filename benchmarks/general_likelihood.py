"""Fits by `general_log_likelihood` to simulated tables: python -m benchmarks.general_likelihood"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import optimize

import rmtjax as rj
from benchmarks.timing import print_header, print_row, race

DRAWS = 200
SHAPES = [(400, 100), (100, 100), (50, 300), (5000, 8), (30, 10)]


def families(dof, p):
    """Each log population is a free constant plus a true value times a profile."""
    k = np.arange(1, p + 1)
    return {
        "power law, exponent 0.3": (0.3, -np.log(k)),
        "power law, exponent 1": (1.0, -np.log(k)),
        "power law, exponent 3": (3.0, -np.log(k)),
        "one spike": (np.log(6 + 3 * p / dof), 1.0 * (k == 1)),
        "two levels": (1.5, 1.0 * (k <= p // 2)),
    }


def loss(theta, profile, spectrum):
    return -rj.general_log_likelihood(spectrum, jnp.exp(theta[0] + theta[1] * profile))


with_gradient, curvature = jax.jit(jax.value_and_grad(loss)), jax.jit(jax.hessian(loss))


def spectra(dof, truth, profile, draws):
    rng, scales = np.random.default_rng(0), np.exp(truth * profile / 2)
    return [rj.spectrum(rng.normal(size=(dof, len(scales))) * scales, False) for _ in range(draws)]


def coverage():
    print_header("dof x p", "Population", "Bias", "Scatter", "Standard error", "95% covers")
    for dof, p in SHAPES:
        for name, (truth, profile) in families(dof, p).items():
            misses, errors = [], []
            for spectrum in spectra(dof, truth, profile, DRAWS):
                given = profile, spectrum
                best = optimize.minimize(with_gradient, [0, truth], given, jac=True, tol=1e-2).x
                misses.append(best[1] - truth)
                errors.append(np.linalg.inv(curvature(best, *given))[1, 1] ** 0.5)
            covered = np.mean(np.abs(misses) < 1.96 * np.array(errors))
            figures = np.mean(misses), np.std(misses), np.median(errors), covered
            print_row(f"{dof} x {p}", name, *figures)


@jax.jit
def adam(start, profile, spectrum):
    optimizer = optax.adam(optax.cosine_decay_schedule(0.1, 300))

    def step(_, state):
        updates, moments = optimizer.update(jax.grad(loss)(state[0], profile, spectrum), state[1])
        return state[0] + updates, moments

    return jax.lax.fori_loop(0, 300, step, (start, optimizer.init(start)))[0]


def descent():
    print_header("Exponent", "Start", "Largest error of Adam, in 10 tables of 400 x 100, float32")
    for truth in (0.5, 1.0, 2.0):
        profile = -np.log(np.arange(1, 101))
        for start in (truth / 2, 2 * truth):
            ends = [
                adam(jnp.array([0, start]), profile, s) for s in spectra(400, truth, profile, 10)
            ]
            print_row(truth, start, float(np.abs(np.array(ends)[:, 1] - truth).max()))


def speed():
    print_header("dof x p", "Value and gradient, ms, float32")
    for dof, p in [(400, 100), (4000, 1000), (400, 10_000)]:
        profile = -np.log(np.arange(1, p + 1))
        given = jnp.array([0, 1.1]), profile, *spectra(dof, 1, profile, 1)
        print_row(f"{dof} x {p}", 1e3 * race({0: lambda given=given: with_gradient(*given)})[0])


if __name__ == "__main__":
    for name in sys.argv[1:] or ("coverage", "descent", "speed"):
        with jax.enable_x64(name == "coverage"):
            globals()[name]()
