"""High-precision values, computed with Arb ball arithmetic and printed to 20 digits.

Tracy-Widom comes from the Airy kernel's Fredholm determinant, the largest roots from Hankel
determinants and de Bruijn's Pfaffians, and Marchenko-Pastur from its closed form.
"""

from pathlib import Path

import numpy as np


def reference(*names):
    folder = Path(__file__).parents[1] / "data"
    tables = [np.genfromtxt(folder / f"{name}.csv", delimiter=",", names=True) for name in names]
    return np.concatenate(tables)
