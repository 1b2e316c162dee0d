"""The number of devices is fixed when JAX starts, so these checks get processes of their own."""

import os
import socket
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).with_name("on_many_devices.py")


def run_together(*argument_lists):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(SCRIPT.parents[2])}
    environment["no_grpc_proxy"] = "127.0.0.1"
    options = {"env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    processes = [
        subprocess.Popen([sys.executable, SCRIPT, *arguments], text=True, **options)
        for arguments in argument_lists
    ]
    try:
        outputs = [process.communicate(timeout=600)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes), "\n".join(outputs)


def test_four_devices_share_the_work_without_gathering():
    run_together([])


def test_two_processes_share_the_work_without_gathering():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    run_together([address, "0"], [address, "1"])
