import ast
import graphlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rmtjax as rj


@pytest.fixture
def frame(rng):
    traits = rng.standard_normal((500, 2))
    pattern = np.zeros((2, 12))
    pattern[0, :3], pattern[1, 3:9] = [6, -3, 1.5], 1
    return pd.DataFrame(traits @ pattern + rng.standard_normal((500, 12))).add_prefix("x")


def test_it_opens_with_the_finding_and_names_the_leading_variables(frame):
    fit = rj.fit_spikes(frame, noise="white")
    summary, eigenvalues = fit.summary(), np.linalg.eigvalsh(frame.cov())
    share = f"{eigenvalues[-2:].sum() / eigenvalues.sum():.0%}"
    assert summary.startswith(f"2 components stand out from the noise, and explain {share} of")
    r = frame.corrwith(fit.scores["PC1"])
    expected = f"Component 1 loads on x0 ({r.x0:.2f}), x1 ({r.x1:.2f}), x2 ({r.x2:.2f})."
    assert summary.leading[0] == expected
    assert summary.leading[1].endswith(" and 2 more.")


@pytest.mark.parametrize(
    ("options", "start", "end"),
    [
        (
            {"rank": 3},
            "The 3 components that were asked for",
            "2 stand out from the noise.",
        ),
        ({"max_rank": 1}, "At least 1 component stands out", "."),
    ],
)
def test_a_rank_that_the_tests_did_not_choose_is_said_so(frame, options, start, end):
    title = rj.fit_spikes(frame, noise="white", **options).summary().title
    assert title.startswith(start)
    assert title.endswith(end)


def test_no_modules_of_the_fit_import_each_other():
    """Not even for their types."""
    imports = {
        f"rmtjax.inference.{path.stem}": {
            node.module for node in ast.walk(ast.parse(path.read_text())) if hasattr(node, "module")
        }
        for path in Path(rj.inference.__file__).parent.glob("*.py")
    }
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("rmtjax.inference.summary") < order.index("rmtjax.inference.result")
