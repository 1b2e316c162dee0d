import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import rmtjax as rj
from rmtjax import plot


@pytest.fixture
def ax():
    """Axes that are drawn afterwards, with warnings as errors, and must be labelled."""
    ax = Figure((6, 4), dpi=50).subplots()
    yield ax
    if ax.has_data():
        ax.figure.savefig(io.BytesIO(), format="raw")
        assert ax.get_xlabel()
        assert ax.get_ylabel()


def fitted(n, p, spikes, unit=1.0, **options):
    data = np.random.default_rng(0).standard_normal((n, p)) * unit
    data[:, : len(spikes)] *= np.sqrt(spikes)
    return rj.fit_spikes(data, noise="white", **options)


def line(ax, label):
    return next(line for line in ax.lines if line.get_label().startswith(label))


@pytest.mark.parametrize(("n", "p", "unit"), [(400, 100, 1), (60, 600, 1), (100, 100, 1e-8)])
def test_bulk_and_spikes_are_both_readable_beside_a_huge_spike(ax, n, p, unit):
    fit = fitted(n, p, [20_000, 15], unit)
    assert fit.plot(ax) is ax
    np.testing.assert_allclose(line(ax, "spike").get_xdata(), fit.spikes)
    ends = np.array(ax.collections[0].get_segments())[..., 0].T
    np.testing.assert_allclose(ends, fit.confidence_interval())
    x, density = line(ax, "Marchenko-Pastur").get_data()
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.02)

    def place(value):
        return (ax.transData - ax.transAxes).transform((value, 0))[0]

    values = fit.spectrum.eigenvalues
    assert place(values[2]) - place(values[-1]) > 0.25
    assert place(ends.min()) >= 0
    assert place(ends.max()) <= 1


@pytest.mark.parametrize("draw", [plot.spectrum_fit, plot.variance_explained, plot.scree])
@pytest.mark.parametrize(("n", "p", "spikes"), [(50, 20, []), (200, 2, [9]), (2, 5, [])])
def test_no_components_and_tiny_tables_are_drawn(ax, draw, n, p, spikes):
    assert draw(fitted(n, p, spikes), ax).has_data()


def test_the_real_components_are_those_above_the_line(ax):
    fit = fitted(400, 100, [1000, 4, 2.2])
    plot.variance_explained(fit, ax)
    *bars, needed = ax.patches
    above = [bar.get_height() for bar in bars] > needed.get_data().values
    assert above.tolist() == [True] * 3 + [False] * 10


def test_a_short_spectrum_gets_a_scree_plot_with_the_noises_edge(ax):
    fit = fitted(2000, 10, [9, 4])
    np.testing.assert_allclose(line(fit.plot(ax), "component").get_ydata(), [9, 4], rtol=0.1)
    assert line(ax, "edge").get_ydata()[0] == pytest.approx((1 + (8 / 2000) ** 0.5) ** 2, rel=0.03)


def test_loadings_show_each_components_leading_variables_by_name(ax, rng):
    pattern = np.zeros((2, 300))
    pattern[0, 200:205], pattern[1, 7:12] = 3, 2
    data = rng.standard_normal((200, 2)) @ pattern + rng.standard_normal((200, 300))
    fit = rj.fit_spikes(pd.DataFrame(data).add_prefix("$\\x{").add_suffix("$"), rank=2)
    names = [tick.get_text()[4:-1] for tick in plot.loadings(fit, "varimax", ax).get_yticklabels()]
    assert len(names) == 40
    assert sorted(names[:5]) == ["200", "201", "202", "203", "204"]
    assert {"7", "8", "9", "10", "11"} < set(names)


def test_scores_are_marked_by_groups_that_are_matched_by_name(ax, rng):
    frame = pd.DataFrame(rng.standard_normal((60, 20)))
    frame.iloc[:25] += 3
    groups = pd.Series(["_a $"] * 25 + ["b"] * 35)
    fit = rj.fit_spikes(frame, rank=2)
    plot.scores(fit, groups[::-1], ax=ax)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), fit.scores[:25])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_a $", "b"]


def test_one_component_and_many_groups_are_drawn(ax):
    plot.scores(fitted(60, 20, [30]), range(60), ax=ax)
    assert (ax.get_xlabel(), len(ax.collections)) == ("sample", 12)


def test_the_profile_is_the_likelihood_at_its_best_variance(ax):
    fit = fitted(400, 100, [4])
    spikes, heights = line(plot.likelihood_profile(fit, 0, ax), "profile").get_data()
    variances = fit.noise_variance * np.linspace(0.99, 1.01, 41)
    best = rj.spiked_log_likelihood(fit.spectrum, spikes[:, None, None], variances).max(1)
    np.testing.assert_allclose(heights, best - best.max(), atol=0.02)


def test_white_noise_follows_the_diagonal_of_the_quantile_plot(ax, rng):
    largest = np.linalg.svdvals(rng.standard_normal((2000, 40, 20)))[:, 0] ** 2 / 40
    x, y = line(plot.tracy_widom_quantiles(largest, 40, 20, ax=ax), "2,000").get_data()
    assert np.abs(y - x)[(x > -3) & (x < 1)].max() < 0.2


def test_the_power_curve_runs_from_alpha_through_the_talks_example(ax):
    spikes, power = line(plot.power_curve(10, 10, ax=ax), "dof = 10").get_data()
    np.testing.assert_allclose(np.interp([1, 3, 99], spikes, power), [0.05, 0.463, 1], atol=0.012)


def test_a_histogram_takes_scipys_laws_and_marks_outliers(ax, rng):
    plot.histogram([*rng.random(500), 1000], stats.uniform(), ax, label="flat")
    np.testing.assert_allclose(line(ax, "flat").get_ydata(), 1)
    assert line(ax, "outliers").get_xdata().tolist() == [1000]


def test_the_map_averages_the_scores_of_one_place(ax):
    plot.score_map([1, 3, -2, 0], [0, 0, 1, 2], [0, 0, 1, 0], ax)
    assert ax.collections[-1].get_array().tolist() == [2, -2, 0]


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda ax: rj.fit_spikes(np.ones((2, 5, 3))).plot(ax), "not a stack"),
        (lambda ax: plot.likelihood_profile(fitted(50, 20, []), 0, ax), "rank 0"),
        (lambda ax: plot.loadings(fitted(50, 20, []), ax=ax), "at least one component"),
        (lambda ax: plot.scores(fitted(50, 20, [30]), [1, 2], ax=ax), "2 labels"),
        (lambda ax: plot.histogram([1, np.nan], ax=ax), "finite"),
        (lambda ax: plot.score_map(np.ones((3, 2)), [0, 1, 2], [0, 1, 0], ax), "one component"),
        (lambda ax: plot.score_map([1, 2, 3], [0, 1, 2], [0, 1, 2], ax), "one line"),
    ],
)
def test_what_cannot_be_drawn_is_explained(ax, draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw(ax)
