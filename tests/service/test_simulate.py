import io

import numpy as np
import pytest

from rmtjax import simulate


def test_draws_are_the_librarys(client):
    asked = {"dof": 10, "p": 10, "draws": 3000, "spikes": [3], "top": 1}
    reply = client.post(
        "/v1/simulate", json={**asked, "seed": 5}, headers={"Accept": "application/x-npy"}
    )
    expected = simulate.wishart_eigenvalues(5, **asked)
    np.testing.assert_allclose(np.load(io.BytesIO(reply.content)), expected, 1e-13, strict=True)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"dof": 5}, "p: Field required"),
        ({"p": 5}, "wishart model needs dof"),
        ({"p": 5, "dof": 5, "model": "hermite"}, "takes no dof"),
        ({"p": 5, "dof": 9, "dof2": 2, "model": "jacobi"}, "dof2"),
        ({"p": 5, "dof": 5, "top": 6}, "top is 6"),
        ({"p": 5, "dof": 5, "spikes": [-1]}, "not negative"),
        ({"p": 5, "dof": 5, "spikes": [[1]]}, "spikes.0"),
        ({"p": 5, "dof": 5, "beta": 0}, "beta must be positive"),
        ({"p": 5, "dof": 5, "drwas": 5}, "drwas"),
    ],
)
def test_a_bad_request_gets_its_cause(client, body, cause):
    reply = client.post("/v1/simulate", json=body)
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]
