import jax
import mpmath
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import rmtjax as rj
from rmtjax.linalg import tridiagonal_eigvalsh
from rmtjax.linalg.cpu import solvers
from rmtjax.linalg.families import errors, families

LAYOUTS = {
    "lanes": {},
    "rows": {"SMALL_BYTES": -1, "LEAST_TO_POSTPONE": 99},
    "rows, then lanes": {"SMALL_BYTES": -1, "LEAST_TO_POSTPONE": 0},
    "two stages": {"SMALL_BYTES": -1, "LARGE_BYTES": -1, "LEAST_TO_POSTPONE": 99},
}


@pytest.fixture
def configure(monkeypatch):
    def change(**constants):
        for name, value in constants.items():
            monkeypatch.setattr(solvers, name, value)
        solvers._dense_plan.cache_clear()
        solvers._svd_plan.cache_clear()

    yield change
    change()


def hard_stack(p, dtype):
    return np.stack(list(families(p, dtype).values()))


def assert_accurate(stack):
    for results in [rj.eigvalsh(stack)], rj.eigh(stack):
        for measure, found in errors(stack, *results).items():
            assert found.max() <= 5, measure


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_solves_hard_matrices_of_every_remainder(configure, layout, dtype):
    configure(**LAYOUTS[layout])
    for p in *range(1, 21), 31, 32, 33, 65, 131:
        assert_accurate(hard_stack(p, dtype))


@pytest.mark.parametrize(("layout", "p"), [("rows", 531), ("two stages", 150)])
def test_a_team_of_threads_gives_the_bits_of_one(configure, monkeypatch, layout, p):
    configure(ROWS_A_THREAD=1, **LAYOUTS[layout])
    named = families(p, "float64")
    stack = np.stack([named[name] for name in ("covariance", "geometric")])
    monkeypatch.setenv("RMTJAX_THREADS", "1")
    expected = rj.eigh(stack)
    assert max(found.max() for found in errors(stack, *expected).values()) <= 5
    monkeypatch.setenv("RMTJAX_THREADS", "5")
    for solve in rj.eigh, jax.jit(lambda stack: rj.eigh(stack)):
        for _ in range(5):
            for found, part in zip(solve(stack), expected, strict=True):
                assert_array_equal(found, part)


def test_postponed_members_find_their_places_past_a_full_panel(rng, configure):
    configure(**LAYOUTS["rows, then lanes"])
    entries = rng.standard_normal((151, 19, 19)) * np.geomspace(1e-9, 1e9, 151)[:, None, None]
    stack = entries + entries.mT
    stack[70, 0, 0] = np.nan
    for solve in rj.eigvalsh, jax.jit(lambda stack: rj.eigvalsh(stack)):
        values = np.asarray(solve(stack))
        assert np.isnan(values[70]).all()
        assert errors(np.delete(stack, 70, 0), np.delete(values, 70, 0))["values"].max() <= 5


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "decades"), [("float32", 4), ("float64", 12)])
def test_variables_in_unlike_units_keep_their_small_eigenvalues(
    rng, configure, layout, dtype, decades
):
    configure(**LAYOUTS[layout])
    falling = np.cov((rng.standard_normal((200, 24)) * np.logspace(0, -decades, 24)).T).astype(
        dtype
    )
    with mpmath.workdps(50):
        exact = np.array(list(mpmath.eigsy(mpmath.matrix(falling.tolist()), True)), float)
    orders = [np.arange(24), np.arange(24)[::-1], *(rng.permutation(24) for _ in range(14))]
    stack = np.stack([falling[np.ix_(order, order)] for order in orders])
    values, vectors = rj.eigh(stack)
    allowed = 100 * 24 * np.finfo(dtype).eps
    for found in values, rj.eigvalsh(stack):
        assert abs(found / exact - 1).max() < allowed
    whitener = vectors / np.sqrt(values)[:, None]
    assert abs(whitener.mT @ stack.astype(float) @ whitener - np.eye(24)).max() < 10 * allowed


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_member_keeps_every_bit_whatever_its_neighbours(rng, configure, layout):
    configure(**LAYOUTS[layout])
    stack = hard_stack(21, "float64")
    order = rng.permutation(len(stack))
    shuffled = stack[order]
    shuffled[::5, 2, 1] = np.nan
    kept = np.arange(len(stack)) % 5 > 0
    for before, after in zip(rj.eigh(stack), rj.eigh(shuffled), strict=True):
        assert_array_equal(after[kept], before[order][kept])
        assert np.isnan(after[~kept]).all()


def assert_decomposed(stack):
    """Within 10 p eps of LAPACK's values, of the matrices, and of orthonormal."""
    size = abs(stack).max((1, 2), keepdims=True).clip(1e-30).astype(float)
    scaled, (u, values, vh) = stack.astype(complex) / size, rj.svd(stack)
    truth, identity = np.linalg.svdvals(scaled), np.eye(min(stack.shape[1:]))
    norm, allowed = truth[:, :1], 10 * max(stack.shape[1:]) * np.finfo(stack.dtype).eps
    for found in values, rj.svdvals(stack):
        assert (abs(found / size[:, 0] - truth) <= allowed * norm).all()
    assert (abs(u * (values[:, None] / size) @ vh - scaled).max(1) <= allowed * norm).all()
    assert abs(u.conj().mT @ u - identity).max() <= allowed
    assert abs(vh @ vh.conj().mT - identity).max() <= allowed


@pytest.mark.parametrize(("layout", "dtype"), [("lanes", "float64"), ("rows", "complex64")])
def test_singular_values_of_hard_matrices_of_every_remainder(configure, layout, dtype):
    configure(**LAYOUTS[layout])
    for m, n in *((k, k) for k in range(1, 19)), (40, 1), (2, 41), (33, 17), (18, 70), (67, 66):
        assert_decomposed(hard_stack(max(m, n), dtype)[:, :m, :n])


@pytest.mark.parametrize("layout", ["lanes", "rows"])
@pytest.mark.parametrize("p", [3, 6, 20])
def test_bands_with_zeros_and_tiny_entries_anywhere(rng, configure, layout, p):
    configure(**LAYOUTS[layout])
    eps = np.finfo(float).eps
    entries = [0, 0, 0, 1, 1, -1, 2, 1 + eps, eps**0.5, eps, eps**1.5, eps**2, eps**3]
    stack = np.tril(np.triu(rng.choice(entries, (30_000 // p, p, p))), 1)
    stack[:, p // 2, p // 2] += ~stack.any((1, 2))
    assert_decomposed(stack)
    assert_accurate(stack + stack.mT)


@pytest.mark.parametrize("convert", [np.asarray, jax.numpy.asarray], ids=["numpy", "jax"])
def test_a_long_matrix_is_made_square_first(rng, configure, convert):
    configure(LARGE_BYTES=-1)
    tall = rng.standard_normal((2, 90, 35))
    for stack in tall, tall.mT:
        u, values, vh = map(np.asarray, rj.svd(convert(stack)))
        assert_allclose(u * values[:, None] @ vh, stack, atol=1e-13)
        assert_allclose(rj.svdvals(convert(stack)), np.linalg.svdvals(stack), rtol=1e-13)
    tall[1, 5, 5] = np.inf
    for part in rj.svd(convert(tall)):
        assert np.isnan(part).reshape(2, -1).mean(1).tolist() == [0, 1]


def test_a_team_shares_a_singular_value_decomposition(rng, monkeypatch):
    matrix = rng.standard_normal((400, 330))
    monkeypatch.setenv("RMTJAX_THREADS", "1")
    expected = rj.svd(matrix)
    assert_decomposed(matrix[None])
    monkeypatch.setenv("RMTJAX_THREADS", "3")
    for found, part in zip(rj.svd(matrix), expected, strict=True):
        assert_array_equal(found, part)


@pytest.mark.parametrize("repeats", [1, 7])
def test_a_diagonal_matrix_is_solved_exactly(repeats):
    diagonal = np.tile([4.0, 0, 1, 1], repeats)
    values, vectors = rj.eigh(np.diag(diagonal))
    assert_array_equal(values, np.sort(diagonal))
    assert_array_equal(vectors, np.eye(len(diagonal))[:, np.argsort(diagonal, stable=True)])


@pytest.mark.parametrize("top", [1, 7, 80])
def test_tridiagonal_members_keep_every_bit_whatever_their_neighbours(rng, top):
    diagonal, beside = rng.standard_normal((50, 80)), rng.standard_normal((50, 79))
    beside[::3, ::4], diagonal[::6] = 0, 1
    found = tridiagonal_eigvalsh(diagonal, beside, top)
    expected = [
        scipy.linalg.eigvalsh_tridiagonal(*pair) for pair in zip(diagonal, beside, strict=True)
    ]
    assert_allclose(found, np.array(expected)[:, -top:], atol=1e-13)
    order = rng.permutation(50)
    assert_array_equal(tridiagonal_eigvalsh(diagonal[order], beside[order], top), found[order])


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
@pytest.mark.parametrize("shape", [(2, 1), (129, 7), (300, 17), (9, 8), (5, 131), (19, 260)])
def test_moments_at_every_edge_of_the_tiles(rng, shape, dtype):
    drift = np.linspace(5, 7, shape[0])[:, None]
    data = drift + rng.standard_normal((11, *shape, 2)).view(complex)[..., 0]
    data = (data if dtype == "complex128" else data.real).astype(dtype)
    centered = data - data.astype(complex).mean(1, keepdims=True)
    expected = centered.mT @ centered.conj() / (shape[0] - 1)
    found = rj.covariance(data)
    assert_allclose(found, expected, atol=1e-13)
    assert_array_equal(found, found.conj().mT)
    values = np.linalg.eigvalsh(expected)[:, ::-1][:, : shape[0] - 1]
    assert_allclose(rj.spectrum(data).eigenvalues, values, atol=1e-12)


def test_a_stack_of_tables_is_one_kernel_and_overflows_only_with_its_result(rng):
    data = rng.standard_normal((8, 4000, 3)).astype("float32")
    function = jax.jit(jax.vmap(lambda table: rj.spectrum(table).eigenvalues))
    assert "dot_general" not in function.lower(data).as_text()
    assert_allclose(function(data * 2.0**62) / 2.0**124, rj.spectrum(data).eigenvalues, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize(("count", "p"), [(30, 1), (30, 7), (30, 18), (2, 49)])
def test_pairs_with_variables_in_unlike_units(count, p, dtype):
    units = np.geomspace(1e-3, 1e5, p)
    b = families(p, dtype)["covariance"]
    a = hard_stack(p, dtype)[:count]
    a = (a / abs(a).max((1, 2), keepdims=True).clip(1e-35)).astype(dtype)
    values, vectors = rj.eigh(*((m * np.outer(units, units)).astype(dtype) for m in (a, b)))
    vectors, allowed = vectors * units[:, None], 50 * p * np.finfo(dtype).eps
    expected = np.array([scipy.linalg.eigvalsh(m.astype(complex), b) for m in a])
    norms = abs(expected).max(-1, keepdims=True)
    assert (abs(values - expected) <= allowed * norms).all()
    assert (abs(a @ vectors - b @ vectors * values[:, None]).max(1) <= allowed * norms).all()
    assert abs(vectors.conj().mT @ b @ vectors - np.eye(p)).max() <= allowed
