"""Compiled code kept on disk between processes.

JAX's own persistent cache is a global setting, and so belongs to the user.
"""

import collections
import contextlib
import functools
import hashlib
import os
import platform
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import jaxlib
import numpy as np
import platformdirs
from jax.experimental import serialize_executable
from jax.extend.core import ClosedJaxpr, Jaxpr

from rmtjax._core.arrays import is_traced
from rmtjax._core.devices import host_device, require_xla

Function = TypeVar("Function", bound=Callable[..., Any])

MOST_BYTES_ON_DISK = 2**30
MOST_PROGRAMS_IN_MEMORY = 64  # for each function
# Part of every program's name on disk. Those of version 0.1.0, which had none, may be damaged.
PROGRAM_FORMAT = 2


def cache_directory() -> Path:
    """`RMTJAX_CACHE_DIR`, or else the user's cache folder."""
    return Path(os.environ.get("RMTJAX_CACHE_DIR") or platformdirs.user_cache_dir("rmtjax"))


def remembered(identity: Sequence[object], build: Callable[[], bytes]) -> bytes:
    """What `build` returns, stored under `identity` unless empty. The cache is never a need."""
    folder = cache_directory() / "programs"
    path = folder / hashlib.sha256(repr(identity).encode()).hexdigest()
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    if not (content := build()):
        return content
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(hashlib.sha256(content).digest() + content)
        os.replace(file.name, path)
        _drop_oldest(folder)
    return content


def _drop_oldest(folder: Path) -> None:
    total = 0
    for entry in sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime):
        total += entry.stat().st_size
        if total > MOST_BYTES_ON_DISK:
            os.unlink(entry.path)


@functools.cache
def _toolchain() -> tuple[str, ...]:
    """What decides the machine code: home folders are shared between unlike machines."""
    from llvmlite import binding

    processor = platform.machine(), binding.get_host_cpu_features().flatten()
    return jaxlib.__version__, os.environ.get("XLA_FLAGS", ""), *processor


def _constants(jaxpr: Any) -> Iterator[bytes]:
    """Digests of the arrays that a program closes over, at any depth."""
    for constant in getattr(jaxpr, "consts", ()):
        is_key = jax.dtypes.issubdtype(jax.typeof(constant).dtype, jax.dtypes.prng_key)
        array = np.asarray(jax.random.key_data(constant) if is_key else constant)
        yield hashlib.sha256(array.tobytes()).digest()
    for equation in jaxpr.eqns:
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else [value]:
                if isinstance(inner, ClosedJaxpr | Jaxpr):
                    yield from _constants(inner)


_events: collections.Counter[str] = collections.Counter()
jax.monitoring.register_event_listener(lambda event, **_: _events.update([event]))
_LOADED_BY_JAX = "/jax/compilation_cache/cache_hits"


def _executable(traced: jax.stages.Traced, types: Any) -> jax.stages.Compiled:
    lowered = traced.lower()  # also registers the kernels that a stored program calls
    device = host_device()
    built = []

    def build() -> bytes:
        loaded_before = _events[_LOADED_BY_JAX]
        built.append(lowered.compile())
        # A program that came from JAX's own cache would be written out without its machine code.
        if _events[_LOADED_BY_JAX] > loaded_before:
            return b""
        return serialize_executable.serialize(built[0])[0]

    # The text leaves out unused arguments and, from jax 0.12, the values of large constants.
    program = lowered.as_text(), types, *_constants(traced.jaxpr)
    stored = remembered((PROGRAM_FORMAT, *program, device.id, *_toolchain()), build)
    if built:
        return built[0]
    return serialize_executable.deserialize_and_load(
        stored, lowered.in_tree, lowered.out_tree, device.client, [device]
    )


def _runs_on_the_first_cpu(leaves: list[Any]) -> bool:
    cpu = host_device()
    default = jax.default_device.value or jax.default_backend()
    arrays = [leaf for leaf in leaves if isinstance(leaf, jax.Array)]
    is_default = cpu.platform == "cpu" and default in (cpu, "cpu")
    return is_default and all(array.devices() == {cpu} for array in arrays)


def compiled(function: Function) -> Function:
    """`jax.jit`, with CPU programs kept on disk and a bounded number of them in memory.

    Positional arguments are pytrees of arrays. Keyword arguments are static and hashable.
    """

    @functools.lru_cache(MOST_PROGRAMS_IN_MEMORY)
    def staged(options: tuple[tuple[str, Any], ...]) -> Any:
        return jax.jit(_with_options(function, options))

    @functools.lru_cache(MOST_PROGRAMS_IN_MEMORY)
    def program(options: Any, structure: Any, types: Any, x64: bool) -> jax.stages.Compiled:
        # A function of its own, so that JAX's caches let go of the program when this one does.
        fresh = jax.jit(_with_options(function, options))
        shapes = [jax.ShapeDtypeStruct(t.shape, t.dtype, weak_type=t.weak_type) for t in types]
        return _executable(fresh.trace(*jax.tree.unflatten(structure, shapes)), types)

    @functools.wraps(function)
    def call(*args: Any, **static: Any) -> Any:
        require_xla()
        options = tuple(sorted(static.items()))
        leaves, structure = jax.tree.flatten(args)
        if is_traced(leaves) or not _runs_on_the_first_cpu(leaves):
            return staged(options)(*args)
        types = tuple(jax.typeof(leaf) for leaf in leaves)
        with jax.core.eval_context():
            return program(options, structure, types, jax.enable_x64.value)(*args)

    return call  # type: ignore[return-value]


def _with_options(function: Callable[..., Any], options: Any) -> Callable[..., Any]:
    @functools.wraps(function, assigned=("__name__", "__qualname__"), updated=())
    def bound(*args: Any) -> Any:
        return function(*args, **dict(options))

    del bound.__wrapped__  # or JAX would read the signature with the options still in it
    return bound
