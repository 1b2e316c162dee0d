import io
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rmtjax as rj


@pytest.fixture
def data(rng, run):
    """A table with two components, saved as t.npy and, with labels, as t.csv."""
    values = rng.standard_normal((120, 12)) + rng.standard_normal((120, 2)) @ rng.normal(
        size=(2, 12)
    )
    np.save("t.npy", values)
    frame = pd.DataFrame(values).add_prefix("x").assign(site="Bern", **{"[red]fixed": 0.1})
    frame.to_csv("t.csv")
    return values


def test_the_demo_prints_estimates_beside_the_truth(run):
    rows = re.findall(r"^ +\d +([\d.]+) +[\d.]+ +([\d.]+) ", run("demo --plot d.svg"), re.M)
    truth, estimates = np.array(rows, float).T
    np.testing.assert_allclose(estimates, [8, 4, 2.5], rtol=0.25)  # three standard errors
    assert truth.tolist() == [8, 4, 2.5]
    assert "<svg" in Path("d.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--rank 3 --noise white --no-center", {"rank": 3, "noise": "white", "center": False}),
        ("--max-rank 1 --noise 1.5 --dof 110", {"max_rank": 1, "noise": 1.5, "dof": 110}),
    ],
)
def test_json_holds_the_librarys_fields(run, data, flags, options):
    printed, fit = json.loads(run(f"fit t.npy --json {flags}")), rj.fit_spikes(data, **options)
    for name in "rank", "spikes", "noise_variance", "pvalues", "components", "scores", "status":
        np.testing.assert_allclose(printed[name], getattr(fit, name), atol=1e-10)
    np.testing.assert_allclose(printed["confidence_interval"], fit.confidence_interval())
    np.testing.assert_allclose(printed["spectrum"]["eigenvalues"], fit.spectrum.eigenvalues)


def test_the_table_names_what_was_set_aside(run, data):
    printed = run("fit t.csv --plot t.png")
    assert "Set aside as row numbers: column 1." in printed
    assert "Set aside as text: site." in printed
    assert "constant: [red]fixed" in printed
    assert f"{rj.fit_spikes(data).spikes[1]:.4g}" in printed
    assert Path("t.png").read_bytes().startswith(b"\x89PNG")


def test_standard_input_reads_like_the_file(run, data, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("t.csv").read_bytes())))
    assert run("fit - -c x0:x9") == run("fit t.csv -c x0:x9")


def test_a_list_of_eigenvalues_is_fitted_as_a_spectrum(run, data):
    values = np.linalg.eigvalsh(np.cov(data.T))
    np.savetxt("sorted.eval", values)
    np.savetxt("row.csv", np.roll(values, 3)[None], delimiter=",")
    expected = rj.fit_spikes(data, noise="white").spikes
    for line in "sorted.eval -p 12", "row.csv --eigenvalues -p 12":
        np.testing.assert_allclose(
            json.loads(run(f"fit {line} --dof 119 --json"))["spikes"], expected
        )
    assert "effective dof" in run("fit sorted.eval -p 12")


def test_a_covariance_matrix_is_never_fitted_as_samples(run, refusal, data):
    pd.DataFrame(data).add_prefix("x").cov().to_csv("cov.csv")
    assert "--dof" in refusal("fit cov.csv")
    fields = json.loads(run("fit cov.csv --dof 119 --json --out out --rotation varimax"))
    expected = rj.fit_spikes(data, noise="white")
    np.testing.assert_allclose(fields["spikes"], expected.spikes)
    assert "scores" not in fields
    loadings = pd.read_csv("out/loadings.csv", index_col=0)
    np.testing.assert_allclose(loadings, expected.loadings("varimax"), atol=1e-6)
    assert rj.load("out/fit.npz").loadings().index[0] == "x0"
    np.savetxt("distances.csv", abs(data[:5, :1] - data[:5, 0]), delimiter=",")
    assert "For distances" in refusal("fit distances.csv --dof 119")


def test_the_top_of_a_spectrum_is_not_taken_for_all_of_it(run, refusal, rng):
    values = rj.spectrum(rj.simulate.spiked_data(0, 300, 100, [9, 5])).eigenvalues
    np.savetxt("top.eigenval", values[:10])
    for known in "", "--dof 299", "--dof 299 -p 100", "--trace 100":
        assert "--trace ..." in refusal(f"fit top.eigenval {known}")
    fields = json.loads(run(f"fit top.eigenval --dof 299 -p 100 --trace {values.sum()} --json"))
    whole = rj.fit_spikes(rj.Spectrum(values, dof=299))
    np.testing.assert_allclose(fields["spikes"], whole.spikes, rtol=0.01)


def test_a_stack_is_fitted_member_by_member(run, refusal, data):
    np.save("s.npy", [data, np.full_like(data, np.nan)])
    assert json.loads(run("fit s.npy --json"), parse_constant=pytest.fail)["rank"] == [2, -1]
    assert "1 failed" in run("fit s.npy")
    assert "--flatten" in refusal("fit s.npy --plot s.png")


def test_prices_are_refused_until_returns_are_taken(run, refusal, rng):
    np.save("p.npy", np.exp(0.01 * rng.standard_normal((500, 20)).cumsum(0)))
    assert "--log-returns" in refusal("fit p.npy")
    assert json.loads(run("fit p.npy --log-returns --json"))["rank"] == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.csv", "absent.csv: No such file"),
        ("fit .", "directory"),
        ("fit t.csv -c x3", "--eigenvalues"),
        ("fit t.csv -c site,x1", "Row 2, column site"),
        ("fit t.csv --eigenvalues", "one column"),
        ("fit t.csv --rank 99 --plot t.png", "too large"),
        ("fit t.csv --alpha 2", "alpha"),
        ("fit t.csv --noise pink", "pink"),
        ("fit t.csv -p 20", "need one column"),
        ("fit t.csv --jsno", "--json"),
        ("fit", "Missing argument"),
        ("fti", "fti"),
        ("serve --host 192.0.2.1", "RMTJAX_TOKEN"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(refusal, data, line, cause):
    assert cause in refusal(line)
    assert sorted(os.listdir()) == ["t.csv", "t.npy"]


def test_with_no_arguments_it_lists_the_subcommands(run):
    printed = run("")
    assert all(name in printed for name in ("demo", "fit", "simulate", "serve"))
