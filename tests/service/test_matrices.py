import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.service_client import JSON, NPY, encoded, npy, symmetric


def post(client, body, media=JSON, accept=JSON, path="/v1/eigvalsh"):
    return client.post(path, content=body, headers={"Content-Type": media, "Accept": accept})


def strict_json(reply):
    return json.loads(reply.content, parse_constant=pytest.fail)


@pytest.mark.parametrize("shape", [(1,), (5,), (3, 5), (2, 3, 5), (40, 30), (1200, 30)])
@pytest.mark.parametrize(("media", "accept"), [(JSON, NPY), (NPY, JSON)])
def test_eigenvalues_agree_with_numpy(client, rng, shape, media, accept):
    matrices = symmetric(rng, *shape)
    reply = post(client, encoded(matrices, media), media, accept)
    assert reply.headers["content-type"] == accept
    values = reply.json()["eigenvalues"] if accept == JSON else np.load(io.BytesIO(reply.content))
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrices), atol=1e-12, strict=True)


@pytest.mark.parametrize("accept", [JSON, NPY])
@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 190)])
def test_eigenvectors_rebuild_the_matrix(client, rng, accept, shape):
    matrices = symmetric(rng, *shape)
    reply = post(client, npy(matrices), NPY, accept, "/v1/eigh")
    fields = reply.json() if accept == JSON else np.load(io.BytesIO(reply.content))
    values, vectors = np.array(fields["eigenvalues"]), np.array(fields["eigenvectors"])
    np.testing.assert_allclose(vectors * values[..., None, :] @ vectors.mT, matrices, atol=1e-11)


@pytest.mark.parametrize(
    ("sent", "order", "answered"),
    [
        ("f4", "C", "f4"),
        (">f8", "C", "f8"),
        ("i1", "C", "f8"),
        ("f2", "C", "f8"),
        ("f8", "F", "f8"),
    ],
)
def test_replies_are_float64_unless_float32_was_sent(client, sent, order, answered):
    matrices = np.array([[[2, 1], [1, 2]], [[5, 0], [0, 4]]], sent, order=order)
    values = np.load(io.BytesIO(post(client, npy(matrices), NPY, NPY).content))
    np.testing.assert_allclose(values, np.array([[1, 3], [4, 5]], answered), 1e-6, strict=True)


@pytest.mark.parametrize("blank", ["null", "NaN"])
def test_a_member_that_is_not_finite_is_null_and_spoils_no_other(client, blank):
    reply = post(client, f'{{"matrices": [[[{blank}, 0], [0, 1]], [[2, 0], [0, 1]]]}}')
    assert strict_json(reply) == {"eigenvalues": [[None, None], [1, 2]]}


@pytest.mark.parametrize(
    ("matrices", "cause"),
    [
        ("[[1, 2], [3]]", "ragged: matrices[1]"),
        ("[[1, 2, 3], [4, 5], [6, 7, 8, 9]]", "ragged: matrices[1]"),
        ("[[[1]], [[1, 2], [2, 1]]]", "ragged: matrices[1]"),
        ("[[1, 2], 3]", "ragged: matrices[1]"),
        ("[[1, [2]], [2, 1]]", "matrices[0][1] must be a number, but is nested deeper"),
        ("[[1, 2, 3], [4, 5, 6]]", "square"),
        ("[[1, 9], [0, 1]]", "matrices is not symmetric"),
        ("[[[1, 0], [0, 1]], [[1, 9], [0, 1]]]", "matrices[1] is not symmetric"),
        ("[[1, null], [null, 1]]", "finite"),
        ("[]", "empty"),
        ("[[]]", "empty"),
        ("[1, 2]", "list of rows"),
        ('"text"', "list of rows"),
        ('[[1, "2"], [2, 1]]', "matrices[0][1] must be a number, but is text"),
        ("[[true]]", "true or false"),
        ("[[1e999]]", "finite numbers"),
        ("[[1]", "not valid JSON"),
        ("[" * 9 + "1" + "]" * 9, "RMTJAX_MAX_JSON_DEPTH"),
        ("[" * 5000 + "]" * 5000, "RMTJAX_MAX_JSON_DEPTH"),
        ('[[1]], "B": [[1]]', "B: Extra"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_json_gets_its_cause(client, matrices, cause):
    reply = post(client, f'{{"matrices": {matrices}}}')
    assert reply.status_code in (400, 422)
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (npy(np.eye(9))[:-1], "promises 648 bytes, but 647"),
        (
            npy(np.eye(2)).replace(b"(2, 2), }" + b" " * 16, b"(999999999, 999999999), }"),
            "promises",
        ),
        (npy(np.eye(2)).replace(b"(2, 2), } ", b"(-2, 2), }"), "empty"),
        (npy(np.array([[None]])), "numbers, not object"),
        (npy(np.array([["1"]])), "numbers, not <U1"),
        (npy(np.ones((0, 3, 3))), "empty"),
        (npy(np.ones(3)), "square"),
        (npy(np.array([[1, 9], [0, 1]], "u1")), "not symmetric"),
        (b"", "not a .npy"),
        (b"1,2\n2,1\n", "not a .npy"),
    ],
    ids=range(10),
)
def test_bad_npy_gets_its_cause(client, body, cause):
    reply = post(client, body, NPY)
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize(
    ("accept", "answered"),
    [("*/*", JSON), (f"*/*, {NPY}", NPY), (f"{NPY};q=0.5, {JSON}", JSON), ("text/html", None)],
)
def test_accept_picks_the_reply(client, accept, answered):
    reply = post(client, '{"matrices": [[1]]}', f"{JSON}; charset=utf-8", accept)
    assert (reply.status_code, reply.headers["content-type"]) == (
        200 if answered else 406,
        answered or JSON,
    )


def test_an_unknown_content_type_is_told_the_known_ones(client):
    reply = post(client, "matrices=1", "application/x-www-form-urlencoded")
    assert reply.status_code == 415
    assert NPY in reply.json()["detail"]


leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
anything = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=2),
)
squares = st.integers(1, 3).flatmap(
    lambda p: st.lists(
        st.lists(st.floats() | anything, min_size=p, max_size=p), min_size=p, max_size=p
    )
)


@settings(max_examples=100)
@given(
    st.sampled_from(["eigvalsh", "eigh"]), st.fixed_dictionaries({"matrices": squares}) | anything
)
def test_any_json_gets_an_answer_or_a_cause(client, route, body):
    reply = post(client, json.dumps(body), path=f"/v1/{route}")
    assert reply.status_code in (200, 400, 422)
    assert ("eigenvalues" if reply.is_success else "detail") in strict_json(reply)


@settings(max_examples=100)
@given(st.integers(0, 80), st.sampled_from([bytes([c]) for c in b"\0\xff\n()[]{}'\\,:-019OUSVTL#"]))
def test_any_damage_to_a_npy_header_gets_an_answer_or_a_cause(client, place, damage):
    body = npy(np.eye(3))
    reply = post(client, body[:place] + damage + body[place + 1 :], NPY)
    assert reply.status_code in (200, 422)
