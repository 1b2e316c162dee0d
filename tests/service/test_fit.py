import gzip
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rmtjax as rj
from benchmarks.service_client import NPY, npy

FILE = {"Content-Type": "application/octet-stream"}
MARKUP = "<img src=x onerror=document.title=1>"


@pytest.fixture
def data(rng):
    values = rng.standard_normal((120, 12))
    values += rng.standard_normal((120, 2)) @ rng.standard_normal((2, 12))
    values[3, 4] = np.nan
    return values


@pytest.fixture
def csv(data):
    names = ";".join([MARKUP, *(f"x{j}" for j in range(12))])
    return "\n".join([names, *(";".join(map(str, ["word", *row])) for row in data)])


def test_every_kind_of_body_gives_the_librarys_fit(client, data, csv):
    fit, url = rj.fit_spikes(data, rank=3), "/v1/fit?rank=3"
    rows = np.where(np.isnan(data), None, data).tolist()
    binary = client.post(url, content=npy(data), headers={"Content-Type": NPY, "Accept": NPY})
    replies = [
        client.post("/v1/fit", json={"data": rows, "rank": 3}).json(),
        np.load(io.BytesIO(binary.content)),
        client.post(url, content=csv, headers={"Content-Type": "text/csv"}).json(),
        client.post(url, content=gzip.compress(csv.encode()), headers=FILE).json(),
    ]
    for reply in replies:
        for name in "rank", "spikes", "noise_variance", "overlaps", "components", "scores":
            np.testing.assert_allclose(reply[name], getattr(fit, name), atol=1e-10)
        np.testing.assert_allclose(reply["confidence_interval"], fit.confidence_interval())
        assert reply["noise"]["missing"] == 1
    assert replies[-1]["set_aside"] == {MARKUP: "text"}


def test_a_failed_member_of_a_stack_is_null(client, data):
    reply = client.post("/v1/fit", content=npy([data, 0 * data]), headers={"Content-Type": NPY})
    fields = json.loads(reply.content, parse_constant=pytest.fail)
    assert (fields["rank"], fields["noise_variance"][1]) == ([2, -1], None)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"data": [[1, 2]]}, "row"),
        ({"data": [[1, 1], [1, 1]]}, "constant"),
        ({"data": [[1, 2], [3, 5], [0, 1]], "rank": 9}, "too large"),
        ({"data": [[1, 2], [3, 5], [0, 1]], "noise": [1, 2, 3]}, "noise must be"),
        ({"data": [[1, 2], [3, 5], [0, 1]], "transpose": True}, "text/csv"),
        ({"matrices": [[1]]}, "no 'data'"),
    ],
)
def test_a_bad_request_gets_its_cause(client, body, cause):
    reply = client.post("/v1/fit", json=body)
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]


cells = st.none() | st.integers(-2, 2) | st.floats(allow_nan=False, allow_infinity=False)
tables = st.integers(1, 4).flatmap(lambda p: st.lists(st.lists(cells, min_size=p, max_size=p)))
numbers = dict.fromkeys(["rank", "max_rank", "alpha", "noise", "dof"], cells)


@given(st.fixed_dictionaries({"data": tables}, optional=numbers))
def test_any_table_gets_a_fit_or_a_cause(client, body):
    reply = client.post("/v1/fit", json=body)
    assert reply.status_code in (200, 400, 422)
    assert ("rank" if reply.is_success else "detail") in reply.json()


def test_the_schemas_examples_run(client):
    paths = client.get("/openapi.json").json()["paths"]
    posts = {path: methods["post"] for path, methods in paths.items() if "post" in methods}
    for path in "/v1/read", "/v1/report":  # these take only files
        assert "missing" in [option["name"] for option in posts.pop(path)["parameters"]]
    assert sorted(posts) == ["/v1/eigh", "/v1/eigvalsh", "/v1/fit", "/v1/simulate"]
    for path, operation in posts.items():
        asked, shown = (
            part["content"]["application/json"]["example"]
            for part in (operation["requestBody"], operation["responses"]["200"])
        )
        reply = client.post(path, json=asked).json()
        for name, value in shown.items():
            assert np.shape(reply[name]) == np.shape(value)


def test_a_question_comes_with_the_options_that_answer_it(client, csv):
    coded = csv.replace("nan", "-99")
    reply = client.post("/v1/read", content=coded, headers=FILE)
    assert (reply.status_code, "--" in reply.json()["question"]) == (422, False)
    options = reply.json()["answers"][0]["options"]
    read = client.post("/v1/read", content=coded, headers=FILE, params=options).json()
    assert (read["shape"], read["first_cells"][3][4]) == ([120, 12], "")
