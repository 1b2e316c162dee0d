"""Runs a sampler in chunks of bounded memory, over cores and devices.

Draw i depends on the key and on i alone, so neither chunks nor devices change it.
"""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh

from rmtjax._core.arrays import Array, is_jax, is_traced
from rmtjax._core.cache import compiled
from rmtjax._core.devices import cores, host_arithmetic, host_device
from rmtjax._core.either import namespace
from rmtjax._core.routing import chunk_bytes, default_devices, gpus_for, unless_it_fails
from rmtjax.linalg.banded import suits_a_gpu
from rmtjax.simulate._checks import as_key, whole_number
from rmtjax.simulate._random import Source, key_words

MOST_DRAWS = 2**32  # a draw's number is one word of the generator's counter
MOST_ENTRIES_IN_A_DRAW = 2**30
# A chunk should stay in a processor's cache, and fill an accelerator.
CHUNK_ENTRIES = {"cpu": 2**17, "accelerator": 2**25}
LEAST_CHUNK = 32  # fills the eigensolver's lanes, where memory allows
MOST_ENTRIES_FOR_LANES = 2**22
# Arithmetic on the host: for a random number, and for a row of a band in the search for one
# eigenvalue or, times the number of rows, for all.
OPERATIONS_AN_ENTRY, OPERATIONS_FOR_ONE, OPERATIONS_FOR_ALL = 300, 1000, 40


@dataclass(frozen=True)
class Sampler:
    """`self(source, parameters)` gives a chunk of draws. Its fields are static."""

    @property
    def entries(self) -> int:
        """About how many numbers one draw holds while it is made."""
        raise NotImplementedError

    def gpus_for(self, draws: int) -> list[jax.Device]:
        """Those that should make so many draws for the host."""
        return gpus_for(draws * self.entries * OPERATIONS_AN_ENTRY, draws * self.entries * 8)

    def __call__(self, source: Source, parameters: Any) -> Array:
        raise NotImplementedError

    def __post_init__(self) -> None:
        if self.entries > MOST_ENTRIES_IN_A_DRAW:
            raise ValueError(
                f"One draw would hold {self.entries:.2g} numbers, and the limit is "
                f"{MOST_ENTRIES_IN_A_DRAW:.2g}. Ask for a smaller size or, of eigenvalues, "
                "only the top few."
            )


@dataclass(frozen=True)
class BandSampler(Sampler):
    """Draws of the `top` eigenvalues of band matrices."""

    rows: int
    top: int
    width: int = 1
    is_complex: bool = False
    members: int = 1

    def gpus_for(self, draws: int) -> list[jax.Device]:
        count, one = draws * self.members, OPERATIONS_FOR_ONE * self.width**2
        solving = count * self.rows * min(self.top * one, self.rows * OPERATIONS_FOR_ALL)
        chunk = min(draws, _chunk_size(self, "accelerator")) * self.members
        shape, dtype = (chunk, self.rows, self.width + 1), np.dtype("D" if self.is_complex else "d")
        return gpus_for(
            draws * self.entries * OPERATIONS_AN_ENTRY + solving,
            count * self.top * 8,
            lambda: suits_a_gpu(shape, dtype, self.top),
        )


def run(sampler: Sampler, key: Any, parameters: Any, draws: Any, start: Any) -> Array:
    """Draws `start` to `start + draws`, on the first axis."""
    draws, start = whole_number(draws, "draws", least=0), whole_number(start, "start", least=0)
    if start + draws > MOST_DRAWS:
        raise ValueError(f"One key gives at most 2**32 draws, not {start + draws}.")
    if not is_jax(key, parameters):
        return _for_the_host(sampler, key, parameters, draws, start)
    key = as_key(key)
    mesh = _mesh(key, parameters, draws)
    shards = mesh.size if mesh else 1
    share = max(1, -(-draws // shards))
    chunks = -(-share // _chunk_size(sampler, _platform(key)))
    layout = shards * chunks, -(-share // chunks)
    options = {"sampler": sampler, "layout": layout, "draws": draws, "mesh": mesh}
    spread = _spread if mesh is None else _spread_over_mesh
    return spread(key, np.uint32(start % MOST_DRAWS), parameters, **options)


def _chunk_size(sampler: Sampler, platform: str) -> int:
    entries = CHUNK_ENTRIES["cpu" if platform == "cpu" else "accelerator"]
    entries = max(entries, min(LEAST_CHUNK * sampler.entries, MOST_ENTRIES_FOR_LANES))
    return 2 ** int(math.log2(max(1, entries // sampler.entries)))


def _platform(key: Array) -> str:
    return next(iter(default_devices() if is_traced(key) else key.devices())).platform


def _mesh(key: Array, parameters: Any, draws: int) -> Any:
    """The caller's mesh; else every device, unless the arguments are tied to some."""
    mesh = jax.sharding.get_abstract_mesh()
    if not mesh.empty:
        return None if mesh.manual_axes else mesh
    arrays = [leaf for leaf in jax.tree.leaves((key, parameters)) if is_jax(leaf)]
    chosen = jax.default_device.value
    if is_traced(arrays) or chosen or any(a.committed for a in arrays):
        return None
    devices = jax.devices()
    return (
        Mesh(devices, "draws", axis_types=(AxisType.Auto,)) if 1 < len(devices) <= draws else None
    )


def _draw_chunks(
    key: Array,
    start: Array,
    parameters: Any,
    *,
    sampler: Sampler,
    layout: Any,
    draws: int,
    mesh: Any,
) -> Array:
    chunks, chunk = layout

    def some(firsts: Array, key: Array, parameters: Any) -> Array:
        @jax.checkpoint  # or a gradient would keep every chunk's matrices
        def one(first: Array) -> Array:
            numbers = first + jnp.arange(chunk, dtype=np.uint32)
            return sampler(Source(key_words(key), numbers), parameters)

        return one(firsts[0]) if len(firsts) == 1 else lax.collapse(lax.map(one, firsts), 0, 2)

    firsts = start + np.uint32(chunk) * jnp.arange(chunks, dtype=np.uint32)
    if mesh is None:
        return some(firsts, key, parameters)[:draws]
    split, whole = jax.P(mesh.axis_names), jax.P()
    if mesh.explicit_axes:
        firsts = jax.sharding.reshard(firsts, jax.P(mesh.explicit_axes))
    share = chunks * chunk // mesh.size
    even = draws % mesh.size == 0

    def local(*arguments: Any) -> Array:
        firsts, *rest = arguments
        if even:  # each device drops its own padding, so that nothing moves
            index = lax.axis_index(mesh.axis_names).astype(np.uint32)
            firsts = firsts - index * np.uint32(share - draws // mesh.size)
            return some(firsts, *rest)[: draws // mesh.size]
        return lax.all_gather(some(firsts, *rest), mesh.axis_names, tiled=True)[:draws]

    specs: Any = {"in_specs": (split, whole, whole), "out_specs": split if even else whole}
    return jax.shard_map(local, mesh=mesh, check_vma=False, **specs)(firsts, key, parameters)


_spread = compiled(_draw_chunks)
_spread_over_mesh = jax.jit(_draw_chunks, static_argnames=("sampler", "layout", "draws", "mesh"))


def _for_the_host(sampler: Sampler, seed: Any, parameters: Any, draws: int, start: int) -> Array:
    """Chunks have few sizes, so that a program serves many numbers of draws."""
    job = functools.partial(_gather, sampler, seed, parameters, draws, start)
    gpus = sampler.gpus_for(draws)
    if gpus and (chunk := _accelerator_chunk(sampler, draws, gpus)):
        found = unless_it_fails(lambda: job(gpus, chunk))
        if found is not None:
            return found
    device = host_device()
    if device.platform != "cpu":  # JAX_PLATFORMS left it out
        return job([device], _accelerator_chunk(sampler, draws, [device]) or 1)
    return job([device] * cores(), min(_chunk_size(sampler, "cpu"), _power_above(draws, 16)))


def _accelerator_chunk(sampler: Sampler, draws: int, devices: list[jax.Device]) -> int:
    """A power of two, or 0 if one draw does not fit the free memory."""
    room = min(map(chunk_bytes, devices)) // (8 * sampler.entries)
    most = min(draws / len(devices), _chunk_size(sampler, "accelerator"), room / 2)
    return _power_above(most, 2) if room else 0


def _power_above(number: float, base: int) -> int:
    return base ** math.ceil(math.log2(max(number, 1)) / math.log2(base))


def _gather(
    sampler: Sampler,
    seed: Any,
    parameters: Any,
    draws: int,
    start: int,
    workers: list[jax.Device],
    chunk: int,
) -> np.ndarray:
    """The draws in one NumPy array. Each of the `workers` gets a thread."""
    draw = functools.partial(_spread, sampler=sampler, layout=(1, chunk), draws=chunk, mesh=None)

    def piece(first: int) -> np.ndarray:
        with host_arithmetic(workers[first // chunk % len(workers)]):
            number = np.uint32((start + first) % MOST_DRAWS)
            return np.asarray(draw(as_key(seed), number, parameters))[: draws - first]

    def fill(first: int) -> None:
        result[first : first + chunk] = piece(first)

    head = piece(0)
    result = np.empty((draws, *head.shape[1:]), head.dtype)
    result[:chunk] = head
    firsts, queue = range(chunk, draws, chunk), 64 * len(workers)  # short, so Ctrl-C empties it
    with ThreadPoolExecutor(len(workers)) as pool:
        for index in range(0, len(firsts), queue):
            list(pool.map(fill, firsts[index : index + queue]))
    return result


def for_each_member(function: Callable[[Array], Array], spikes: Array) -> Array:
    """`function` of each list of spikes in a stack, with the stack's axes after the draws'."""
    for _ in spikes.shape[:-1]:
        function = jax.vmap(function, out_axes=1)
    return function(spikes)


def stack_first(draws: Array, spikes: Array) -> Array:
    """Undo that order: the stack's axes lead, as they would under `vmap`."""
    return namespace(draws).moveaxis(draws, 0, spikes.ndim - 1) if spikes.ndim > 1 else draws
