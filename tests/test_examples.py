"""Every example in the README, the manual, the notebooks and the docstrings runs."""

import doctest
import importlib
import json
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest

import rmtjax

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("*/*.ipynb"))]
MODULES = [path for path in sorted(ROOT.glob("rmtjax/**/*.py")) if ">>>" in path.read_text()]
# For the notebook's cell that downloads a pretrained model: a tiny one, with the same names.
STAND_IN = """
import torch

torch.manual_seed(0)
trained, fresh = (
    torch.nn.Sequential(torch.nn.Embedding(200, 64), torch.nn.TransformerEncoderLayer(64, 4, 128))
    for _ in range(2)
)
blocks, batches = [trained[1]], torch.randint(200, (4, 8, 16))
"""


def blocks(page):
    if page.suffix == ".ipynb":
        cells = json.loads(page.read_text())["cells"]
        return [
            STAND_IN if "downloads" in cell["metadata"].get("tags", ()) else "".join(cell["source"])
            for cell in cells
            if cell["cell_type"] == "code"
        ]
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    with plt.rc_context():
        yield
    plt.close("all")


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page):
    names = {"__name__": "__main__"}
    for block in blocks(page):
        exec(compile(block, str(page), "exec"), names)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(ROOT)))
def test_docstring_examples_print_what_they_show(path):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    usual = {"jax": jax, "jnp": jnp, "np": np, "rj": rmtjax}
    outcome = doctest.testmod(importlib.import_module(name), extraglobs=usual, verbose=False)
    assert outcome.attempted
    assert not outcome.failed
