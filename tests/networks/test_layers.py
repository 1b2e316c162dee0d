import dataclasses
import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from safetensors.torch import save_file

import rmtjax as rj
from rmtjax.cli import main


def with_singular_values(rng, rows, singular):
    left, right = (
        np.linalg.qr(rng.normal(size=(n, len(singular))))[0] for n in (rows, len(singular))
    )
    return left * singular @ right


def planted(rng, rows, columns, rank):
    return rng.normal(size=(rows, columns)) + rng.normal(size=(rows, rank)) @ rng.normal(
        size=(rank, columns)
    )


def test_a_row_holds_what_the_singular_values_say(rng):
    weights = planted(rng, 300, 100, 3)
    (fit,), singular = rj.fit_layers(weights), np.linalg.svdvals(weights)
    shares = singular / singular.sum()
    assert (fit.name, fit.shape, fit.spikes) == ("weight", (300, 100), 3)
    assert fit.share == pytest.approx((singular[:3] ** 2).sum() / (weights**2).sum())
    assert fit.effective_rank == pytest.approx(np.exp(-shares @ np.log(shares)))
    assert fit.edge == pytest.approx(300**0.5 + 100**0.5, rel=0.03)
    assert math.isnan(fit.tail_exponent)


@pytest.mark.parametrize("exponent", [1.5, 2, 3])
def test_a_power_law_has_an_exponent_and_no_edge(rng, exponent):
    quantiles = ((np.arange(200) + 0.5) / 200) ** (-1 / (exponent - 1))
    (fit,) = rj.fit_layers(with_singular_values(rng, 800, quantiles**0.5))
    assert fit.tail_exponent == pytest.approx(exponent, rel=0.02)
    assert math.isnan(fit.edge)


def test_a_freshly_initialised_model_has_no_spikes():
    torch.manual_seed(0)
    nn = torch.nn
    model = nn.ModuleList(
        [
            nn.Embedding(500, 64, padding_idx=0),
            *(nn.TransformerEncoderLayer(64, 4, 128) for _ in range(12)),
            nn.Conv2d(3, 32, 7),
            nn.Conv2d(32, 32, 3, groups=32),
            nn.BatchNorm2d(32),
            nn.LayerNorm((8, 16), bias=False),
            nn.Conv1d(16, 8, 5),
            nn.LSTM(10, 20),
            nn.Linear(64, 2),
        ]
    )
    nn.init.orthogonal_(model[1].linear1.weight)
    nn.init.zeros_(model[1].linear2.weight)
    fits = rj.fit_layers(model)
    assert [fit.name for fit in fits] == [n for n, w in model.named_parameters() if w.ndim > 1]
    assert {fit.spikes for fit in fits} == {0}
    assert all(math.isnan(fit.tail_exponent) for fit in fits)


@given(
    st.integers(1, 32),
    st.sampled_from(["bfloat16", "float16", "float32", "float64"]),
    st.integers(0, 99),
)
def test_a_lora_product_has_its_rank(rank, dtype, seed):
    rng = np.random.default_rng(seed)
    down, up = (rng.normal(size=shape).astype(dtype) for shape in [(rank, 64), (96, rank)])
    product = (up @ down).astype(dtype)
    for fit in rj.fit_layers([product, product.astype("float64")]):
        assert (fit.spikes, fit.share, fit.edge) == (rank, 1, 0)


def test_layers_of_one_shape_get_the_rows_that_they_get_alone(rng):
    decaying = rng.normal(size=(200, 80)) / np.arange(1, 81)
    model = [planted(rng, 200, 80, 5), planted(rng, 30, 20, 1), decaying, planted(rng, 80, 200, 0)]
    for weights, fit in zip(model, rj.fit_layers(model, alpha=0.04), strict=True):
        assert_allclose(fit[3:], rj.fit_layers(weights, alpha=0.01)[0][3:])


def test_dead_units_change_nothing(rng):
    weights = planted(rng, 60, 40, 2)
    alive, padded = rj.fit_layers([weights, np.pad(weights, [(0, 90), (50, 0)])])
    assert_allclose(padded[3:], alive[3:])


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Conv:
    """As in Equinox."""

    weight: jax.Array
    bias: jax.Array
    activation: object


@pytest.mark.parametrize("window", [(3,), (3, 3), (1, 1), (1, 7), (2, 3, 3)], ids=str)
def test_a_convolution_gives_one_answer_in_every_order_of_axes(rng, window):
    matrix = planted(rng, 24, 16 * math.prod(window), 2).astype("f4")
    first = matrix.reshape(24, 16, *window)
    last = np.moveaxis(first, (0, 1), (-1, -2))
    model = {
        "matrix": matrix,
        "pytorch.weight": torch.tensor(first, requires_grad=True),
        "equinox": Conv(jnp.asarray(first), jnp.ones((24, 1, 1)), jax.nn.relu),
        "flax": {"kernel": jnp.asarray(last)},
        "unnamed": [first, last],
    }
    expected, *others = rj.fit_layers(model)
    assert (expected.spikes, len(others)) == (2, 5)
    for fit in others:
        assert_allclose(fit[3:], expected[3:], rtol=1e-9)


def test_flax_attention_is_split_between_features_and_heads(rng):
    matrix = planted(rng, 32, 32, 1)
    query = {"kernel": matrix.reshape(32, 4, 8), "bias": np.ones((4, 8))}
    fits = rj.fit_layers({"query": query, "out": {"kernel": matrix.reshape(4, 8, 32)}})
    assert [(fit.matrix_shape, fit.spikes) for fit in fits] == [((32, 32), 1)] * 2


@pytest.fixture
def checkpoint(rng, tmp_path):
    state = {f"block.{i}.weight": torch.tensor(planted(rng, 60, 40, i % 4)) for i in (1, 2, 11)}
    state = {name: weights.to(torch.bfloat16) for name, weights in state.items()}
    state |= {"ids": torch.ones(4, 4, dtype=torch.int64), "<$b$>": torch.full((3, 3), math.nan)}
    save_file(state, tmp_path / "model.safetensors")
    return state, tmp_path / "model.safetensors"


def test_a_file_or_its_folder_gives_the_state_dicts_rows(checkpoint):
    state, file = checkpoint
    expected = rj.fit_layers(state).to_frame()
    assert expected.spikes.tolist() == [1, 2, 3, -1]
    for source in (file, str(file.parent)):
        assert rj.fit_layers(source).to_frame().equals(expected.iloc[[3, 0, 1, 2]])


def test_the_summary_and_the_plot_show_every_layer(checkpoint):
    fits = rj.fit_layers(checkpoint[0])
    assert fits["block.11.weight"] == fits[2]
    assert [row[1] for row in fits.summary().rows] == ["1", "2", "3", "not finite"]
    assert "&lt;$b$&gt;" in fits._repr_html_()
    ax = fits.plot(Figure().subplots())
    (line,) = (line for line in ax.lines if line.get_label() == "block.*.weight")
    assert line.get_ydata().tolist() == [1, 2, 3]


def test_the_command_prints_and_draws(checkpoint, capsys):
    file = checkpoint[1]
    assert main(["layers", str(file), "--json", "--plot", str(file.with_suffix(".svg"))]) == 0
    assert [row["spikes"] for row in json.loads(capsys.readouterr().out)] == [-1, 1, 2, 3]
    assert main(["layers", str(file)]) == 0
    assert "spikes: 3 of 4" in capsys.readouterr().out
    assert main(["layers", str(file.with_suffix(".svg"))]) == 1
    assert "not a whole safetensors file" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rj.fit_layers({"bias": np.ones(3)}), "no floating-point weight matrix"),
        (lambda: rj.fit_layers(np.eye(3), alpha=5), "alpha"),
        (lambda: jax.jit(rj.fit_layers)(np.eye(3)), "outside jit"),
        (lambda: rj.fit_spikes(torch.nn.Conv2d(64, 128, 3).weight), "8,192 tables.*fit_layers"),
        (lambda: rj.fit_spikes(torch.nn.Conv2d(8, 4, 1).weight), "fit_layers"),
    ],
)
def test_bad_input_is_refused_by_name(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
