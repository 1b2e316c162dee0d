"""A simulation as the command and the service are asked for it: sized first, then run in pieces."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rmtjax import simulate
from rmtjax.simulate.edge import rows_needed

Model = Literal["wishart", "jacobi", "hermite"]

OPERATIONS_A_PIECE = 2e9  # a fraction of a second
LEAST_PIECE = 64


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """The arguments of a sampler in `rmtjax.simulate`. Jacobi's `dof1` is `dof` here."""

    model: Model = "wishart"
    p: int
    dof: float | None = None
    dof2: float | None = None
    draws: int = 1000
    spikes: tuple[float, ...] = ()
    top: int | None = None
    beta: float = 1
    seed: int = 0

    def __post_init__(self) -> None:
        given = {"dof": self.dof is not None, "dof2": self.dof2 is not None}
        needed = {"dof": self.model != "hermite", "dof2": self.model == "jacobi"}
        for name in given:
            if given[name] != needed[name]:
                verb = "needs" if needed[name] else "takes no"
                raise ValueError(f"The {self.model} model {verb} {name}.")
        if self.spikes and self.model != "wishart":
            raise ValueError("Only the wishart model takes spikes.")
        for name in ("p", "dof", "dof2", "draws", "top", "beta"):
            if (value := getattr(self, name)) is not None and not 1e-9 < value < 1e15:
                raise ValueError(f"{name} must be positive and below 1e15, not {value}.")

    @property
    def size(self) -> int:
        """How many eigenvalues differ from zero."""
        return min(self.p, math.ceil(self.dof or self.p))

    @property
    def width(self) -> int:
        """How many eigenvalues a draw holds."""
        return min(self.top or self.size, self.size)

    @property
    def work(self) -> float:
        """Roughly how many arithmetic operations it takes."""
        band, size = max(1, len(self.spikes)), self.size
        wanted, dtype = self.width + len(self.spikes), np.dtype(float)
        rows = float(rows_needed(size, size ** (1 / 3), wanted, self.beta, dtype, band))
        bisection, whole = 50 * self.width * (band + 1) ** 2, 10 * rows * band
        return self.draws * rows * (100 * band + min(bisection, whole))

    def pieces(self) -> list[range]:
        """The draws' numbers, in runs long enough to share one compiled program."""
        fitting = max(LEAST_PIECE, OPERATIONS_A_PIECE * self.draws / self.work)
        step = 2 ** int(math.log2(fitting))
        starts = range(0, max(1, self.draws - step + 1), step)
        return [range(a, b) for a, b in zip(starts, [*starts[1:], self.draws], strict=True)]

    def draw(self, piece: range) -> np.ndarray:
        """Those draws, which do not depend on how the run is cut."""
        own: dict[Model, dict[str, Any]] = {
            "wishart": {"dof": self.dof, "spikes": self.spikes},
            "jacobi": {"dof1": self.dof, "dof2": self.dof2},
            "hermite": {},
        }
        sampler = getattr(simulate, f"{self.model}_eigenvalues")
        common = {"p": self.p, "top": self.top, "beta": self.beta}
        return sampler(self.seed, draws=len(piece), start=piece.start, **common, **own[self.model])
