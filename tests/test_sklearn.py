import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from rmtjax.sklearn import NoComponentWarning, ShrunkCovariance, SparseSpikedPCA, SpikedPCA

COMPONENTS = [SpikedPCA, SparseSpikedPCA]


def labelled(rng, n, p, shift=2.0):
    y = np.arange(n) % 2
    return rng.standard_normal((n, p)) + shift * np.outer(y, np.arange(p) < 10), y


@pytest.mark.filterwarnings("ignore::rmtjax.sklearn.NoComponentWarning")
@pytest.mark.parametrize("kind", [*COMPONENTS, ShrunkCovariance])
def test_passes_scikit_learns_checks(kind):
    results = check_estimator(kind(), on_skip=None, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("kind", COMPONENTS)
def test_works_in_a_searched_pipeline(rng, kind):
    pipeline = make_pipeline(kind(), LinearDiscriminantAnalysis())
    grid = {f"{kind.__name__.lower()}__alpha": [0.001, 0.05]}
    assert GridSearchCV(pipeline, grid, cv=2).fit(*labelled(rng, 120, 40)).best_score_ > 0.95


@pytest.mark.parametrize("kind", [*COMPONENTS, ShrunkCovariance])
def test_keeps_labels_inverts_and_pickles(rng, kind):
    frame = pd.DataFrame(labelled(rng, 60, 20)[0], range(100, 160)).add_prefix("x")
    model = pickle.loads(pickle.dumps(kind().set_output(transform="pandas").fit(frame)))
    scores = model.transform(frame)
    assert scores.index.equals(frame.index)
    assert list(scores) == list(model.get_feature_names_out())
    error = ((model.inverse_transform(scores) - frame.to_numpy()) ** 2).mean()
    assert error < (1e-20 if kind is ShrunkCovariance else 1)


@pytest.mark.parametrize("kind", COMPONENTS)
def test_no_component_warns_and_leaves_the_pipeline_a_column(rng, kind):
    X, y = labelled(rng, 60, 20, shift=0)
    pipeline = make_pipeline(kind(), LinearDiscriminantAnalysis())
    with pytest.warns(NoComponentWarning):
        pipeline.fit(X, y)
    assert (pipeline[0].rank_, pipeline[0].n_components_) == (0, 1)
    assert pipeline.predict(X).shape == y.shape


def test_training_rows_and_new_rows_have_the_same_spread(rng):
    X = rng.standard_normal((500, 2000)) + 0.1 * rng.choice([-1, 1], (500, 1))
    model = SpikedPCA()
    old = model.fit_transform(X[:100])
    np.testing.assert_array_equal(old, model.fit_.scores)
    np.testing.assert_array_equal(model.transform(X[:100].astype(np.float32)), old)
    assert model.transform(X[100:]).std() == pytest.approx(old.std(), rel=0.1)


def test_shrunk_covariance_serves_discriminant_analysis_with_few_rows(rng):
    X, y = labelled(rng, 460, 100, shift=1.2)
    model = LinearDiscriminantAnalysis("lsqr", covariance_estimator=ShrunkCovariance())
    assert model.fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.9


@pytest.mark.parametrize("cls", [SpikedPCA, SparseSpikedPCA])
def test_no_room_for_a_component_is_said_plainly(rng, cls):
    X = rng.standard_normal((30, 4))
    with pytest.raises(ValueError, match="Only one column"):
        cls().fit(X * [1, 0, 0, 0])
    with pytest.raises(ValueError, match="at least 1"):
        cls(max_components=0).fit(X)


def test_rows_far_from_zero_are_told_apart(rng):
    X = 1e10 + rng.standard_normal((80, 10)) + 3 * rng.standard_normal((80, 1))
    model = SpikedPCA().fit(X)
    np.testing.assert_array_equal(model.transform(X), model.fit_.scores)


@pytest.mark.parametrize("kind", [SpikedPCA, ShrunkCovariance])
@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_batches_give_the_whole_tables_fit(rng, kind, start):
    X = 1e6 + rng.standard_normal((230, 20)) + rng.standard_normal((230, 1))
    model = getattr(kind(), start)(X[:100])
    model.transform(X)  # worked out, and then outdated
    for batch in X[100:101], X[101:200]:
        model.partial_fit(batch)
    model = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(
        model.transform(X[200:]), kind().fit(X[:200]).transform(X[200:]), atol=1e-7
    )


@pytest.mark.parametrize("kind", [SpikedPCA, ShrunkCovariance])
def test_partial_fit_loses_no_rows_silently(rng, kind):
    X = labelled(rng, 60, 20)[0]
    gappy = np.where(X > 3.5, np.nan, X)
    model = kind().partial_fit(X)
    with pytest.raises(ValueError, match="cannot hold gaps"):
        model.partial_fit(gappy)
    assert model.moments_.count == 60
    with pytest.raises(ValueError, match="kept no moments"):
        kind().fit(gappy).partial_fit(X)


def test_neighbours_among_scores_are_as_good_as_pcas():
    X, y = load_digits(return_X_y=True)
    ours, theirs = (
        cross_val_score(
            make_pipeline(step, KNeighborsClassifier()),
            X,
            y,
            cv=KFold(3, shuffle=True, random_state=0),
        ).mean()
        for step in (SpikedPCA(16), PCA(16))
    )
    assert ours > theirs - 0.01


def test_whitened_components_are_made_orthonormal_with_the_same_fitted_rows(rng):
    X = (
        rng.standard_normal((200, 3)) @ rng.standard_normal((3, 20))
        + rng.standard_normal((200, 20))
    ) * np.geomspace(1, 9, 20)
    model = SpikedPCA().fit(X)
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(3), atol=1e-12)
    fitted = model.fit_.mean + model.fit_.scores @ model.fit_.components
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), fitted, atol=1e-10)


def test_shrunk_covariance_whitens_columns_in_any_units(rng):
    X = labelled(rng, 3000, 5)[0] * [0.02, 2e9, 1, 10, 1e-7]
    np.testing.assert_allclose(np.cov(ShrunkCovariance().fit_transform(X).T), np.eye(5), atol=0.15)


@pytest.mark.parametrize("kind", [*COMPONENTS, ShrunkCovariance])
def test_takes_tensors_that_require_a_gradient(rng, kind):
    tensor = torch.nn.Parameter(torch.tensor(labelled(rng, 60, 20)[0]).bfloat16())
    expected = kind().fit_transform(tensor.detach().float().numpy())
    np.testing.assert_array_equal(kind().fit_transform(tensor), expected)
    if kind is not SparseSpikedPCA:
        assert kind().partial_fit(tensor).moments_.count == 60
