"""A kernel serves only if a trial finds it right and faster. Small programs stand in for trials."""

import json
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import rmtjax as rj
from rmtjax.cli import check
from rmtjax.linalg.gpu import trial, verdicts
from rmtjax.linalg.gpu.verdicts import MANY, Case, Verdict, serves

CASE = Case("eigh", "float32", 8)


@pytest.fixture
def card(monkeypatch, tmp_path):
    """Its `trials` sets the program that runs in place of them."""

    def trials(source):
        monkeypatch.setattr(verdicts, "TRIAL", ("-S", "-c", source))
        verdicts._known.clear()

    card = SimpleNamespace(device_kind="A", client=SimpleNamespace(platform_version="13"))
    card.trials, card.local_hardware_id = trials, 0
    monkeypatch.setenv("RMTJAX_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(verdicts, "_known", {})
    monkeypatch.setattr(verdicts, "card", lambda: card)
    monkeypatch.setattr(verdicts, "_toolchain", lambda: ("3.9",))
    return card


def answering(*verdict):
    return f"print('a warning'); print({json.dumps(Verdict(*verdict)._asdict())!r})"


@pytest.mark.parametrize(
    ("source", "served"),
    [
        (answering("", 1.5, 8), [1, MANY // 9, MANY // 7, 10**6]),
        (answering("", 0.5, 8), [MANY // 7, 10**6]),
        (answering("", 1.5, 0.9), []),
        (answering("wrong", 9, 9), []),
        ("raise MemoryError", []),
        ("import os; os._exit(139)", []),
        ("import time; time.sleep(60)", []),
    ],
    ids=["faster", "faster for many", "slower", "wrong", "error", "crash", "hang"],
)
def test_only_a_right_and_faster_kernel_serves(card, monkeypatch, source, served):
    if "sleep" in source:
        monkeypatch.setattr(verdicts, "SECONDS_FOR_A_TRIAL", 0.2)
    card.trials(source)
    assert [count for count in (1, MANY // 9, MANY // 7, 10**6) if serves(CASE, count)] == served


def test_a_verdict_is_kept_for_its_kind_of_card_and_its_compiler(card, monkeypatch):
    card.trials(answering("", 2, 2))
    assert serves(CASE, 1)
    card.trials(answering("wrong"))
    assert serves(CASE, 1)
    assert not serves(CASE._replace(dtype="float64"), 1)
    with monkeypatch.context() as patch:
        patch.setattr(verdicts, "_toolchain", lambda: ("4.0",))
        card.trials(answering("wrong"))
        assert not serves(CASE, 1)
    card.device_kind = "B"
    card.trials(answering("wrong"))
    assert not serves(CASE, 1)


def test_a_busy_card_is_tried_again_by_the_next_process(card):
    card.trials("raise RuntimeError('RESOURCE_EXHAUSTED: Out of memory')")
    assert not serves(CASE, 1)
    card.trials(answering("", 2, 2))
    assert serves(CASE, 1)


def test_a_damaged_or_unwritable_cache_only_costs_a_trial(card, monkeypatch, tmp_path):
    card.trials(answering("wrong"))
    assert not serves(CASE, 1)
    (stored,) = tmp_path.rglob("*.json")
    stored.write_text('["wro')
    for folder in tmp_path, stored:
        monkeypatch.setenv("RMTJAX_CACHE_DIR", str(folder))
        card.trials(answering("", 2, 2))
        assert serves(CASE, 1)


def test_without_triton_xla_serves(card, monkeypatch):
    monkeypatch.setattr(verdicts, "_toolchain", lambda: ())
    card.trials(answering("", 2, 2))
    traced = jax.jit(rj.eigh).trace(np.eye(8, dtype="f4"))
    assert "cusolver" in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda w, v: (w, v), ""),
        (lambda w, v: (w * np.float32(1.0001), v), "values"),
        (lambda w, v: (w, v.mT), "residual"),
        (lambda w, v: (w, v * np.float32(1.0001)), "orthogonality"),
        (lambda w, v: (np.nan_to_num(w), v), "did not get NaN"),
        (lambda w, v: (w, np.concatenate([v[:-1], -v[-1:]])), "different results"),
    ],
)
def test_a_trial_notices_what_is_wrong(spoil, fault):
    problem = trial.problem_for(CASE)
    found = trial.fault_of(lambda S: spoil(*rj.eigh(S)), problem, 2 * len(problem.dense) + 3)
    assert fault in found
    assert bool(fault) == bool(found)


def test_a_trial_runs_in_its_own_process_on_whatever_device_there_is(monkeypatch, tmp_path):
    monkeypatch.setattr(verdicts, "cache_directory", lambda: tmp_path)
    (verdict,) = verdicts.try_out([Case("eigvalsh", "float64", 8)], 300).values()
    assert not verdict.fault
    assert min(verdict[1:]) > 0


def test_check_goes_on_after_a_failure_and_renews_the_verdicts(card, monkeypatch, capsys):
    monkeypatch.setattr(
        check, "CASES", [CASE, Case("eigh", "float32", 16), Case("reduce_band", "float32", 0)]
    )
    card.trials("raise MemoryError")
    assert not serves(CASE, MANY)
    card.trials(
        f"import sys\nif '8]' in sys.argv[1]: {answering('', 0.5, 4)}; sys.exit('no such PTX')\n"
        + answering("", 0.1, 0.25)
    )
    check.check()
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[-3:]]
    assert rows == [
        f"eigh float32 8 0.50 4.00 serves above {MANY // 4} matrices",
        "eigh float32 16 XLA serves: no such PTX",
        "reduce_band float32 any 0.10 0.25 XLA serves: it is faster",
    ]
    assert serves(CASE, MANY)


def test_check_without_a_card_says_so(monkeypatch, capsys):
    monkeypatch.setattr(verdicts, "card", lambda: None)
    check.check()
    assert "No GPU kernel was tried. JAX has no NVIDIA GPU." in capsys.readouterr().out
