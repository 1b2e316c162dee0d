"""A kernel serves on a kind of card only after a trial there has found it right and faster.

Trials run in a process of their own, so that a crash, a hang or a broken CUDA context stays there.
"""

import contextlib
import functools
import hashlib
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import jax

from rmtjax._core.cache import cache_directory

DTYPES = "float32", "float64"
DENSE_SIZES = 8, 16, 32, 64, 128  # each stands for the sizes above the one before
MANY = 2048  # a trial solves one matrix, and so many
SECONDS_FOR_A_TRIAL = 120
CARD_WAS_BUSY = "RESOURCE_EXHAUSTED", "Unable to initialize backend"  # so a later process retries
TRIAL = "-m", "rmtjax.linalg.gpu.trial"


class Case(NamedTuple):
    """Inputs that run the same machine code."""

    solver: str  # a function of `solvers`
    dtype: str
    size: int  # the largest p, or a band's width; 0 where one kernel takes any


class Verdict(NamedTuple):
    """The ratios are XLA's time over the kernel's."""

    fault: str = ""  # why the kernel cannot be trusted
    ratio_for_one: float = 0
    ratio_for_many: float = 0

    def least_count(self) -> float:
        """The kernel serves stacks of more members than this."""
        if self.fault or self.ratio_for_many <= 1:
            return float("inf")
        # Fewer members cost the kernel no more, and XLA no less than in proportion.
        return 0 if self.ratio_for_one > 1 else MANY / self.ratio_for_many


_assumed: ContextVar[bool | None] = ContextVar("assumed", default=None)
_known: dict[Case, Verdict] = {}
_one_trial_at_a_time = threading.Lock()


def serves(case: Case | None, count: int) -> bool:
    """Should the kernel solve a stack of `count` members? Its first use on a card is a trial."""
    if case is None:
        return False
    if (assumed := _assumed.get()) is not None:
        return assumed
    if obstacle():
        return False
    with _one_trial_at_a_time:
        if case not in _known:
            _known[case] = _stored(case) or try_out([case], SECONDS_FOR_A_TRIAL).get(
                case, Verdict()
            )
    return count > _known[case].least_count()


@contextlib.contextmanager
def assuming(kernels_serve: bool) -> Iterator[None]:
    """Programs lowered in this context take the kernels, or XLA's solvers, without a trial."""
    token = _assumed.set(kernels_serve)
    try:
        yield
    finally:
        _assumed.reset(token)


def obstacle() -> str:
    """Why no kernel can be tried here; empty if they can."""
    if card() is None:
        return "JAX has no NVIDIA GPU"
    return "" if _toolchain() else "Triton or jax-triton is missing: install the cuda extra"


def card() -> jax.Device | None:
    """The first NVIDIA GPU. A machine's cards are taken to be alike."""
    try:
        return jax.local_devices(backend="cuda")[0]
    except RuntimeError:
        return None


def try_out(cases: Sequence[Case], seconds: float) -> dict[Case, Verdict]:
    """Fresh verdicts, also stored, until the time is up or a kernel fails with an error."""
    logging.getLogger("rmtjax").info("Trying GPU kernels, once for this kind of card: %s", cases)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    number = [str(device.local_hardware_id)] if (device := card()) else []
    command = [sys.executable, *TRIAL, json.dumps(cases), *number]
    try:
        run = subprocess.run(command, env=environment, capture_output=True, timeout=seconds)
        printed, fault = run.stdout, _last_line(run.stderr) or f"exit status {run.returncode}"
    except subprocess.TimeoutExpired as late:
        had_its_time = not late.stdout and seconds >= SECONDS_FOR_A_TRIAL
        printed, fault = late.stdout or b"", f"no answer within {seconds:.0f} s" * had_its_time
    except OSError as error:
        printed, fault = b"", str(error)
    lines = [line for line in printed.splitlines() if line.startswith(b'{"fault"')]
    reached = [Verdict(**json.loads(line)) for line in lines] + [Verdict(fault)] * bool(fault)
    verdicts = dict(zip(cases, reached, strict=False))
    for case, verdict in verdicts.items():
        if not any(words in verdict.fault for words in CARD_WAS_BUSY):
            _store(case, verdict)
    return verdicts


def _store(case: Case, verdict: Verdict) -> None:
    with contextlib.suppress(OSError):
        _path(case).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _path(case).write_text(json.dumps(verdict))


def _last_line(text: bytes) -> str:
    return text.decode(errors="replace").strip().rpartition("\n")[2][:200]


def _stored(case: Case) -> Verdict | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return Verdict(*json.loads(_path(case).read_text()))
    return None


def _path(case: Case) -> Path:
    device = card()
    identity = device and (device.device_kind, device.client.platform_version), _toolchain()
    folder = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    return cache_directory() / "verdicts" / folder / f"{'-'.join(map(str, case))}.json"


@functools.cache
def _toolchain() -> tuple[str, ...]:
    """What decides the machine code; nothing if a part is missing."""
    try:
        versions = [metadata.version(name) for name in ("jaxlib", "triton", "jax-triton")]
    except metadata.PackageNotFoundError:
        return ()
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return *versions, hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
