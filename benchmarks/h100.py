"""XLA's own GPU compiler, on a machine that needs no GPU. Its programs can be read, but not run."""

import re
from typing import NamedTuple
from unittest import mock

import jax
from jax.experimental import topologies

from rmtjax.linalg.gpu import launch
from rmtjax.linalg.gpu.verdicts import assuming
from rmtjax.simulate import _draws

CARD = {
    "threads_per_block_limit": 1024, "threads_per_warp": 32, "threads_per_core_limit": 2048,
    "shared_memory_per_block": 48 << 10, "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_core": 228 << 10, "core_count": 132, "fpus_per_core": 128,
    "block_dim_limit_x": 2**31 - 1, "block_dim_limit_y": 65535, "block_dim_limit_z": 65535,
    "memory_bandwidth": 3_350_000_000_000, "l2_cache_size": 50 << 20, "clock_rate_ghz": 1.98,
    "device_memory_size": 79 << 30, "registers_per_core_limit": 65536,
    "registers_per_block_limit": 65536, "cuda_compute_capability": "{ major: 9 }",
}  # fmt: skip
TARGET = (
    "gpu_device_info { " + " ".join(f"{name}: {value}" for name, value in CARD.items()) + " } "
    'platform_name: "CUDA" dnn_version_info { major: 9 } runtime_version { major: 13 } '
    'device_description_str: "NVIDIA H100 80GB HBM3"'
)


class Census(NamedTuple):
    kernels: int  # in the program's text
    launches: int  # copies too; a loop's at every turn, or once if it has no fixed count
    triton_calls: int
    waiting_loops: int  # those with no fixed count: the host waits for the card at every turn
    scratch: int  # bytes


def array(*shape, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, dtype)


def cards(count=1):
    options = {"platform": "cuda", "target_config": TARGET, "topology": f"1x1x{count}"}
    return topologies.get_topology_desc(**options).devices


def compile_for_h100(function, *arguments, kernels=True, sharding=None):
    """Arguments need only shapes and dtypes."""
    single = getattr(jax.sharding, "make_single_device_sharding", None)  # from jax 0.12
    there = sharding or (single or jax.sharding.SingleDeviceSharding)(*cards())
    shapes = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=there), arguments
    )
    with (
        assuming(kernels),
        mock.patch.object(launch, "compute_capability", return_value=90),
        mock.patch.object(_draws, "_platform", return_value="gpu"),
    ):
        return jax.jit(lambda *arguments: function(*arguments)).lower(*shapes).compile()


def census(compiled):
    text = compiled.as_text()
    blocks = re.findall(r"^(ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL)
    bodies = {name: body.splitlines() for _, name, body in blocks}

    def count(name, as_run):
        total = 0
        for line in bodies[name]:
            if re.search(r" (fusion|custom-call|sort)\(", line):
                total += 1
            elif " copy(" in line:
                total += as_run
            elif re.search(r" (while|conditional|call|async-start|fusion-start)\(", line):
                fixed = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
                called = (n for n in re.findall(r"%([\w.-]+)", line) if n in bodies)
                inner = sum(count(n, as_run) for n in called)
                total += inner * (int(fixed[1]) if fixed and as_run else 1)
        return total

    (entry,) = (name for is_entry, name, _ in blocks if is_entry)
    return Census(
        count(entry, as_run=False),
        count(entry, as_run=True),
        len(re.findall(r'custom_call_target="[^"]*triton_kernel_call', text)),
        sum("known_trip_count" not in loop for loop in re.findall(r" while\(.*", text)),
        compiled.memory_analysis().temp_size_in_bytes,
    )
