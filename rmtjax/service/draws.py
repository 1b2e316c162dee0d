"""POST /v1/simulate."""

from typing import Any

from pydantic import BaseModel, Field

from rmtjax.io.simulation import Model, Simulation
from rmtjax.service.exchange import Exchange
from rmtjax.service.replies import JSON


class SimulateOptions(BaseModel, extra="forbid", allow_inf_nan=False):
    model: Model = "wishart"
    p: int = Field(ge=1, description="The number of variables.")
    dof: float | None = Field(None, description="Degrees of freedom; of H in the jacobi model.")
    dof2: float | None = Field(None, description="Degrees of freedom of E in the jacobi model.")
    draws: int = Field(1000, ge=1)
    spikes: tuple[float, ...] = Field((), description="Population eigenvalues; the rest are 1.")
    top: int | None = Field(None, ge=1, description="How many eigenvalues; by default, all.")
    beta: float = Field(1, description="1 for real data, 2 for complex.")
    seed: int = Field(0, ge=0, lt=2**63)


async def simulate(exchange: Exchange) -> dict[str, Any]:
    """Draws of a random matrix's eigenvalues, descending, one draw a row."""
    _, options = await exchange.read(None, SimulateOptions, (JSON,))
    run = Simulation(**options.model_dump())
    exchange.settings.limit("draws", run.draws, "draws")
    lane = exchange.admit("simulate", run.work, run.draws * run.width)
    job = exchange.scheduler.in_pieces(lane, lambda piece: [run.draw(piece)], run.pieces())
    (eigenvalues,) = await exchange.unless_left(job)
    return {"eigenvalues": eigenvalues}
