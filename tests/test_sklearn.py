import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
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
