"""Regenerate rmtjax/laws/spiked_tracy_widom.npz: `python tools/spiked_tracy_widom_tables.py`.

The cdf F(x, w) is the one solution of

    F_x + (2 / beta) F_ww + (x - w^2) F_w = 0

that rises from 0 to 1 (Bloemendal and Virag 2013). Its probit z, with F = Phi(z), is smooth even in
the tails, and obeys z_x + (2 / beta) (z_ww - z z_w^2) + (x - w^2) z_w = 0. That is integrated
leftwards from a huge x, by finite differences in the law's coordinate v. Information leaves through
both ends of v, so no boundary value is imposed, and Tracy-Widom at v = 0 is an independent check.
"""

from pathlib import Path

import jax
import numpy as np
from scipy import integrate, sparse, special

from rmtjax.laws.spiked_tracy_widom import LAST_MU, far_probit

TARGET = Path(__file__).parents[1] / "rmtjax" / "laws" / "spiked_tracy_widom.npz"
ROWS, COLUMNS, REFINEMENT = 128, 160, 4  # steps of the table in mu and v, and the solver's to each
REACH = 4  # points on either side of a difference
V = np.linspace(0, 1, COLUMNS * REFINEMENT + 1)


def difference(order):
    """The matrix of a derivative in v. Towards v = 1, deep in the left tail, stencils narrow."""
    matrix = sparse.lil_array((len(V), len(V)))
    for i in range(len(V)):
        reach = min(REACH, max(len(V) - 1 - i, 1))
        points = np.arange(2 * reach + 1) + np.clip(i - reach, 0, len(V) - 2 * reach - 1)
        for j in points:
            others = points[points != j]
            slope = np.poly(others - i)[-1 - order] / np.prod(j - others)
            matrix[i, j] = special.factorial(order) * slope / V[1] ** order
    return matrix.tocsr()


def damping():
    """Times the speed, it turns central differences into upwind ones."""
    highest = sparse.eye_array(len(V)).tocsr()
    for _ in range(REACH + 1):
        highest = highest[1:] - highest[:-1]
    return highest.T @ highest / (V[1] * 4 ** (REACH + 1))


def solve(beta):
    first, second, damp = difference(1), difference(2), damping()
    inner = ((REACH + 0.5) * V[1] < V) & (1 - (REACH + 0.5) * V[1] > V)

    def rates(mu, z):
        """dz / dmu, and the coefficients of its linearisation."""
        x, rho, x_mu = mu**-2 - 9 * mu**2, np.sqrt(mu**-2 + 4), -2 * mu**-3 - 18 * mu
        viscosity = -x_mu * 2 / beta * (V**2 / (3 * rho)) ** 2
        drift = (x * V**2 - 9 * (rho * (1 - 2 * V)) ** 2) / (3 * rho) - 4 / beta * V**3 / (
            3 * rho
        ) ** 2
        drift = x_mu * drift + V * (1 - 2 * V) / (mu**3 * rho**2)
        z_v = first @ z
        speed = drift - 2 * viscosity * z * z_v
        rate = viscosity * (second @ z - z * z_v**2) + drift * z_v - inner * abs(speed) * (damp @ z)
        return rate, viscosity, speed, z_v

    def jacobian(mu, z):
        _, viscosity, speed, z_v = rates(mu, z)
        parts = (viscosity, second), (speed, first), (-(inner * abs(speed)), damp)
        total = sum(sparse.diags_array(factor) @ matrix for factor, matrix in parts)
        return total - sparse.diags_array(viscosity * z_v**2)

    with jax.enable_x64(True):
        limit = beta**0.5 * np.array(far_probit(1.0 + 0 * V, 3 / np.maximum(V, 1e-9) - 6))
    mu = np.linspace(0, LAST_MU, ROWS + 1)[1:]
    start, scales = mu[0] / 1.01, (mu**-2 + 4) ** 0.75
    options = {"method": "Radau", "jac": jacobian, "t_eval": mu, "rtol": 1e-11, "atol": 1e-11}
    solution = integrate.solve_ivp(
        lambda mu, z: rates(mu, z)[0], (start, LAST_MU), limit * start**-1.5, **options
    )
    assert solution.success, solution.message
    return np.vstack([limit, (solution.y / scales).T])[:, ::REFINEMENT]


if __name__ == "__main__":
    np.savez(TARGET, **{f"probit{beta}": solve(beta) for beta in (1, 2)})
