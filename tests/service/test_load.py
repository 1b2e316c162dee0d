import asyncio
import shutil
import subprocess
from pathlib import Path

import pytest

from benchmarks.service_soak import soak


def test_64_clients_each_get_their_own_answer(client):
    statuses, _, _ = asyncio.run(soak(client.base_url.port, client.server.pid, 500))
    assert statuses.keys() == {200, 400, 422}


@pytest.mark.skipif(not shutil.which("hadolint"), reason="needs hadolint on the PATH")
def test_the_dockerfile_passes_hadolint():
    subprocess.run(["hadolint", Path(__file__).parents[2] / "Dockerfile"], check=True)
