import numpy as np
import pandas as pd
import pytest

import rmtjax as rj
from rmtjax.inference.projection import least_squares


def factor_data(rng, n, loadings):
    scores = rng.standard_normal((n, len(loadings)))
    return scores @ loadings + rng.standard_normal((n, loadings.shape[1]))


@pytest.mark.parametrize("spread", [0, 0.7])
def test_new_samples_score_as_widely_as_the_training_samples(rng, spread):
    loadings, scale = 0.12 * rng.standard_normal((1, 2000)), np.exp(rng.normal(0, spread, 2000))
    scores = rng.standard_normal((1100, 1))
    scores[:100] /= scores[:100].std()  # or chance alone would move the ratio by 7%
    X = (scores @ loadings + rng.standard_normal((1100, 2000))) * scale
    fit = rj.fit_spikes(X[:100])
    assert fit.transform(X[100:]).std() / fit.scores.std() == pytest.approx(1, abs=0.1)


def test_rows_with_gaps_get_their_conditional_mean(rng):
    X = factor_data(rng, 200, rng.standard_normal((2, 30)))
    fit = rj.fit_spikes(X, noise="white")
    row, seen = X[0].copy(), np.arange(30) % 3 > 0
    row[~seen] = np.nan
    covariance = fit.components.T * (fit.spikes - fit.noise_variance) @ fit.components
    covariance += fit.noise_variance * np.eye(30)
    filled = covariance[:, seen] @ np.linalg.solve(
        covariance[seen][:, seen], (row - fit.mean)[seen]
    )
    expected = fit.transform([fit.mean + filled, X[1], fit.mean])
    np.testing.assert_allclose(fit.transform([row, X[1], row * np.nan]), expected, atol=1e-10)
    for bad, words in (X[:, :5], "30 columns"), (X * np.inf, "must be finite"):
        with pytest.raises(ValueError, match=words):
            fit.transform(bad)


def test_a_stack_transforms_shared_rows_or_its_own(rng):
    X = np.stack([factor_data(rng, 100, rng.standard_normal((k, 20))) for k in (1, 2)])
    fit, alone = rj.fit_spikes(X, max_rank=3), rj.fit_spikes(X[0])
    for found in fit.transform(X), fit.transform(X[0]):
        np.testing.assert_allclose(found[0], np.pad(alone.transform(X[0]), [(0, 0), (0, 2)]))


def test_a_row_with_fewer_entries_than_components_is_still_fitted_exactly(rng):
    components, rows = rng.standard_normal((1, 4, 10)), rng.standard_normal((1, 200, 10))
    rows[..., 2:] = np.nan
    fitted = least_squares(rows, components) @ components
    np.testing.assert_allclose(fitted[..., :2], rows[..., :2], atol=1e-10)


def test_a_data_frames_labels_are_kept_and_matched(rng):
    X = factor_data(rng, 60, rng.standard_normal((1, 12)))
    frame = pd.DataFrame(X, [f"s{i}" for i in range(60)], list("abcdefghijkl"))
    fit = rj.fit_spikes(frame)
    assert fit.scores.index.equals(frame.index)
    moved = fit.transform(frame.iloc[5:9, ::-1])
    assert moved.index.equals(frame.index[5:9])
    np.testing.assert_allclose(moved, fit.transform(X[5:9]))
    with pytest.raises(ValueError, match="lacks the fitted column"):
        fit.transform(frame.drop(columns="c"))


def test_loading_errors_are_the_spread_over_data_sets(rng):
    loadings = np.linalg.qr(rng.standard_normal((40, 2)))[0].T * [[4], [2]]
    X = np.stack([factor_data(rng, 200, loadings) for _ in range(300)])
    fit = rj.fit_spikes(X, rank=2, noise="white")
    aligned = fit.components * np.sign((fit.components * loadings).sum(-1, keepdims=True))
    np.testing.assert_allclose(fit.loading_errors.mean(0), aligned.std(0), rtol=5 / 600**0.5)


def test_the_summary_gives_the_table_and_names_stay_text(rng):
    frame = pd.DataFrame(rng.standard_normal((200, 12))).add_prefix("x")
    frame["<script>loud</script>"], frame["\x1b[2Jflat"] = 3 * rng.standard_normal(200), 0.1
    fit = rj.fit_spikes(frame)
    summary, page = fit.summary(), fit._repr_html_()
    (row,) = (dict(zip(summary.headings, cells, strict=True)) for cells in summary.rows)
    assert float(row["spike"]) == pytest.approx(fit.spikes[0], rel=1e-3)
    assert float(row["share of variance"][:-1]) == pytest.approx(100 * 9 / 21, abs=8)
    assert row["note"] == "column <script>loud</script> alone"
    assert "set aside as constant" in summary
    assert "\x1b" not in summary
    assert "&lt;script&gt;loud" in page
    assert "<script>" not in page
    assert "column m alone" in fit.summary(columns="abcdefghijklmn")


def test_a_barely_significant_spike_is_marked():
    bulk = rj.MarchenkoPastur(0.25).ppf((np.arange(49) + 0.5) / 49)
    share = rj.RootOverTrace(199, 49).isf(0.004)
    fit = rj.fit_spikes(
        rj.Spectrum([9, share / (1 - share) * bulk[:-1].sum(), *bulk[:-1]], dof=200), rank=3
    )
    assert [cells[-1] for cells in fit.summary().rows] == [
        "",
        "barely significant",
        "not significant",
    ]
    assert fit.pvalues[1] == pytest.approx(0.004)
