from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rmtjax as rj
from rmtjax.linalg.cpu import jobs


@pytest.fixture
def stacks(rng):
    entries = rng.standard_normal((8, 1500, 8, 8)).astype("float32")
    return entries + entries.mT


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["numpy", "jit"])
def test_many_threads_call_at_once(stacks, monkeypatch, wrap):
    monkeypatch.setenv("RMTJAX_THREADS", "1")
    expected = rj.eigh(stacks)
    assert_allclose(expected.eigenvalues, np.linalg.eigvalsh(stacks), atol=1e-4)
    monkeypatch.setenv("RMTJAX_THREADS", "5")
    solve = wrap(lambda stack: rj.eigh(stack))

    def check(turn):
        with jax.default_device(jax.devices("cpu")[0]):
            for found, part in zip(solve(stacks[turn % 8]), expected, strict=True):
                assert_array_equal(found, part[turn % 8])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(64)))


def test_work_is_shared_only_where_it_repays_a_thread(monkeypatch):
    monkeypatch.setenv("RMTJAX_THREADS", "4")
    plan = jobs.Plan((), (), [], cycles=jobs.THREAD_WORK / 10, group=16, lanes=4)
    assert [plan.sharing(count) for count in (10, 20, 1000)] == [(1, 10), (2, 12), (4, 16)]
    monkeypatch.setenv("RMTJAX_THREADS", "all")
    with pytest.raises(ValueError, match="RMTJAX_THREADS must be"):
        plan.sharing(1000)


def test_a_forked_child_and_an_exiting_parent_still_solve(python):
    output = python(
        """
        import atexit, multiprocessing, threading
        import numpy as np
        import rmtjax as rj

        def largest(_=None):
            return round(float(rj.eigvalsh(np.ones((3000, 8, 8)))[:, -1].mean()), 9)

        largest()
        busy = threading.Thread(target=lambda: [largest() for _ in range(100)])
        busy.start()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(largest, range(2)))
        atexit.register(lambda: print(largest()))
        """,
        RMTJAX_THREADS="3",
    )
    assert output == "[8.0, 8.0]\n8.0"


@pytest.mark.parametrize("cycles", [0, 1e9], ids=["alone", "shared"])
def test_a_lack_of_workspace_is_an_error(cycles):
    sizes = 2, 2**28, 1, 0  # the covariance of so many columns would fill any address space
    plan = jobs.Plan(("gram", "float64", "float64"), sizes, [((2, 2), float)], cycles)
    with pytest.raises(MemoryError, match="workspace"):
        jobs.run_on_host(plan, [np.ones((4, 2, 2))], 1)
    with pytest.raises(jax.errors.JaxRuntimeError, match="workspace"):
        jax.jit(lambda x: jobs.run_in_xla(plan, [x], 1)[0])(np.ones((4, 2, 2))).block_until_ready()


def test_a_long_job_ends_when_its_caller_is_interrupted(monkeypatch):
    stack = np.tile(np.eye(200) + 1, (200, 1, 1))
    results, make = [], np.empty

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(jobs, "LONG_WORK", 0)
    monkeypatch.setattr(jobs, "wait", interrupt)
    monkeypatch.setattr(
        np, "empty", lambda *a: results.append(np.zeros_like(make(*a))) or results[-1]
    )
    with pytest.raises(KeyboardInterrupt):
        rj.eigvalsh(stack)
    jobs._pool().shutdown()
    jobs._pool.cache_clear()
    assert not results[0][-1].any()
