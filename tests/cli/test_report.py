import base64
import csv
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rmtjax as rj
from rmtjax.report import save_report
from rmtjax.report.sheets import to_csv

NAMES = ["=1+1", "<script>x</script>", "$\\oops{$", "größe", "日本"]


@pytest.fixture
def frame(rng, run):
    values = rng.standard_normal((90, 12)) + rng.standard_normal((90, 2)) @ rng.normal(size=(2, 12))
    frame = pd.DataFrame(values, [f"s{i}" for i in range(90)], [*NAMES, *"abcdefg"])
    frame.assign(site=["@Bern", "Oslo", "Rome"] * 30).rename_axis("who").to_csv("t.csv")
    return frame


def test_the_folder_holds_the_librarys_results_with_their_names(run, frame):
    assert "report.html" in run("fit t.csv --out out --rotation oblimin --stability")
    fit, saved = rj.fit_spikes(frame), rj.load("out/fit.npz")
    loadings, scores = pd.read_csv("out/loadings.csv", index_col=0), pd.read_csv("out/scores.csv")
    np.testing.assert_allclose(loadings, fit.loadings("oblimin"), atol=1e-6)
    np.testing.assert_allclose(scores[["RC1", "RC2"]], fit.rotate("oblimin").scores, atol=1e-6)
    assert list(loadings.index[:5]) == ["'=1+1", *NAMES[1:]]
    assert scores.iloc[0, :3].tolist() == [2, "s0", "'@Bern"]
    np.testing.assert_allclose(pd.read_csv("out/components.csv")["spike"], fit.spikes)
    pd.testing.assert_frame_equal(saved.transform(frame.iloc[:, ::-1]), fit.transform(frame))
    assert list(saved.scores.index) == list(frame.index)
    page = Path("out/report.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="(.*?)"', page))
    assert base64.b64encode(Path("out/scores.png").read_bytes()).decode() in page
    for words in "12 variables in 90 samples", "direct oblimin", "20 random splits", "by site":
        assert words in page


def test_a_second_report_leaves_nothing_of_the_first_and_spares_other_files(run, refusal, frame):
    report = save_report(rj.fit_spikes(frame), "out", groups=[1, 2] * 45)
    assert pd.read_csv(report.with_name("scores.csv")).columns[:3].tolist() == [
        "sample",
        "group",
        "PC1",
    ]
    assert "would overwrite" in refusal("fit out/scores.csv --out out")
    Path("out/mine.txt").touch()
    run("fit t.csv --out out --rank 0")
    assert sorted(os.listdir("out")) == [
        "components.csv",
        "fit.npz",
        "mine.txt",
        "report.html",
        "scree.png",
    ]
    Path("scores.csv").write_text("mine")
    assert "would overwrite scores.csv" in refusal("fit t.csv --out .")
    assert "'sit'" in refusal("fit t.csv --out new --groups sit")
    assert not Path("new").exists()


@pytest.mark.parametrize("name", ["=A1", "+1+1", "-1+A1", "@x", "\t=1", " =1", "-\n=1", '=",=1'])
def test_no_name_becomes_a_formula(name):
    text = to_csv([(name, [name, "-1.5", "a=b"])]).decode("utf-8-sig")
    heading, *cells = (row[0] for row in csv.reader(text.splitlines(keepends=True)))
    assert heading.startswith("'")
    assert cells == ["'" + name, "-1.5", "a=b"]
