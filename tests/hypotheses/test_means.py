import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats
from statsmodels.multivariate.manova import MANOVA

import rmtjax as rj

GROUPS = np.arange(60) % 6


def residual_products(Y, *columns):
    X = np.column_stack([np.ones(len(Y)), *columns]).astype(float)
    residuals = Y - X @ np.linalg.lstsq(X, Y)[0]
    return residuals.T @ residuals


def test_the_statistics_are_statsmodels(rng):
    Y = rng.standard_normal((60, 4)) + 0.2 * GROUPS[:, None]
    frame = pd.DataFrame(Y, columns=list("abcd")).assign(g=GROUPS)
    expected = (
        MANOVA.from_formula("a + b + c + d ~ C(g)", frame).mv_test()["C(g)"]["stat"].astype(float)
    )
    result = rj.manova(frame[list("abcd")], frame["g"])
    ours = [result.wilks, result.pillai, result.hotelling_lawley, result.statistic]
    assert_allclose(ours, expected["Value"], rtol=1e-11)
    tests = result.f_tests()
    for name, row in (("Wilks", 0), ("Pillai", 1)):
        assert_allclose(
            tests[name][1:],
            expected.iloc[row][["F Value", "Num DF", "Den DF", "Pr > F"]],
            rtol=1e-9,
        )
    assert f"{result.statistic:.6g}" in repr(result.summary())


def test_one_response_is_anova_and_two_groups_are_hotellings_test(rng):
    Y = rng.standard_normal((60, 3))
    anova = stats.f_oneway(*(Y[g == GROUPS, 0] for g in range(6)))
    assert_allclose(rj.manova(Y[:, 0], GROUPS).pvalue, anova.pvalue, rtol=1e-11)
    result = rj.manova(Y, GROUPS < 2)
    expected = stats.f.sf(result.statistic * 56 / 3, 3, 56)
    assert_allclose([result.pvalue, *(test.pvalue for test in result.f_tests().values())], expected)


@pytest.mark.parametrize(
    ("n", "p", "dtype"), [(60, 5, float), (12, 2, float), (26, 20, float), (18, 3, complex)]
)
def test_null_pvalues_are_uniform(rng, n, p, dtype):
    Y = rng.standard_normal((1500, n, p * (2 if dtype is complex else 1))).view(dtype)
    X = rng.standard_normal((1500, n, 4))
    for result in (rj.manova(Y, GROUPS[:n]), rj.regression_test(Y + X[..., :1], X, np.eye(4)[1:])):
        assert stats.binomtest(np.sum(result.pvalue < 0.05), 1500, 0.05).pvalue > 0.002
        assert stats.kstest(result.pvalue, "uniform").pvalue > 0.002


def test_identical_groups_give_root_0_and_pvalue_1(rng):
    result = rj.manova(np.tile(rng.standard_normal((10, 3)), (2, 1)), [0] * 10 + [1] * 10)
    assert (result.statistic, result.pvalue) == (0, 1)


def test_groups_far_apart_keep_a_finite_log_pvalue(rng):
    Y = rng.standard_normal((600, 2))
    apart = rj.manova(Y + 1e4 * (np.arange(600) % 2)[:, None], np.arange(600) % 2)
    assert_allclose(apart.log_pvalue, -597 / 2 * np.log1p(apart.statistic), rtol=1e-12)
    assert f"e{np.floor(apart.log_pvalue / np.log(10)):.0f}" in apart.summary()
    assert rj.manova(np.c_[Y[:60], GROUPS], GROUPS).pvalue == 0


@given(st.integers(0, 99), st.floats(-150, 150), st.floats(0, 1e6))
def test_units_offsets_and_redundant_columns_change_nothing(seed, exponent, offset):
    Y = np.random.default_rng(seed).standard_normal((60, 3))
    messy = np.c_[Y, Y @ [1, -2, 0.5], np.full(60, 0.1)] + offset
    result = rj.manova(messy * [10**exponent, 1, 1, 1, 1], GROUPS)
    assert result.p == 3
    assert_allclose(result.pvalue, rj.manova(Y, GROUPS).pvalue, rtol=1e-7)
    assert "collinear: 2" in result.summary()


def test_columns_collinear_in_single_precision_are_collinear(rng):
    Y = rng.standard_normal((60, 3)).astype("f4")
    assert rj.manova(np.c_[Y, Y.sum(1)], GROUPS).p == 3


def test_labels_of_any_kind_and_a_group_of_one(rng):
    Y, codes = rng.standard_normal((13, 2)), np.array([0] * 6 + [1] * 6 + [2])
    expected = rj.regression_test(Y, np.eye(3)[codes])
    unused_level = pd.Categorical.from_codes(codes, list("abcd"))
    for labels in (
        codes * 0.5,
        codes[:, None],
        [["a", 1, "1"][k] for k in codes],
        unused_level,
        pd.Series(unused_level),
    ):
        result = rj.manova(Y, labels)
        assert (result.dof1, result.dof2) == (2, 10)
        assert_allclose(result.pvalue, expected.pvalue)


def test_type_two_tests_do_not_depend_on_order_or_coding(rng):
    a, b = rng.choice(3, 50, p=[0.6, 0.25, 0.15]), rng.choice(2, 50, p=[0.7, 0.3])
    Y = rng.standard_normal((50, 3)) + 0.4 * a[:, None]
    result = rj.manova(Y, pd.DataFrame({"a": a, "b": b}))
    A, B, cells = np.eye(3)[a], np.eye(2)[b], np.eye(6)[2 * a + b]
    error, additive = residual_products(Y, cells), residual_products(Y, A, B)
    effects = (
        residual_products(Y, B) - additive,
        residual_products(Y, A) - additive,
        additive - error,
    )
    assert result.terms == ("a", "b", "a:b")
    assert_allclose(result.statistic, [linalg.eigvalsh(H, error)[-1] for H in effects])
    assert_array_equal([result.dof1, result.dof2], [[2, 1, 2], [44] * 3])
    swapped = rj.manova(Y[None], {"b": np.array(["y", "x"])[b], "a": 7 - a})[0]
    assert_allclose([swapped[term].pvalue for term in ("a", "b", "b:a")], result.pvalue)
    assert "b:a" in swapped.summary()
    main = rj.manova(Y, {"a": a, "b": b}, interactions=False)
    assert_allclose(main["b"].pvalue, rj.regression_test(Y, np.c_[A, b], [0, 0, 0, 1]).pvalue)


def test_a_nested_factor_leaves_terms_untested_and_says_so(rng):
    result = rj.manova(rng.standard_normal((60, 2)), {"school": GROUPS // 3, "class": GROUPS})
    assert (result.terms, result.untestable) == (("class",), ("school", "school:class"))
    assert "school is not tested" in result.summary()


def test_a_contrast_tests_its_own_hypothesis(rng):
    X = pd.DataFrame(rng.standard_normal((40, 3)) * [1e-6, 1, 1e6], columns=list("uvw"))
    Y = rng.standard_normal((40, 2))
    error = residual_products(Y, X / X.std())
    for contrast, kept in (
        ("v", X[["u", "w"]]),
        (["u", "w"], X[["v"]]),
        ([[0, 1, -1], [0, 2, -2]], X.assign(v=X.v + X.w)[["u", "v"]]),
    ):
        expected = linalg.eigvalsh(residual_products(Y, kept / kept.std()) - error, error)[-1]
        assert_allclose(rj.regression_test(Y, X, contrast).statistic, expected, rtol=1e-8)
    intercept = rj.regression_test(Y[:, 0], np.ones(40), center=False)
    assert_allclose(intercept.pvalue, stats.ttest_1samp(Y[:, 0], 0).pvalue)


def test_a_bad_member_of_a_stack_is_nan_and_alone(rng):
    Y, labels = rng.standard_normal((5, 60, 3)), np.tile(GROUPS * 1.0, (5, 1))
    Y[1, 4, 0], Y[2, :, 2], labels[3, 0], labels[4] = np.inf, Y[2, :, 0], np.nan, GROUPS % 2
    result = rj.manova(Y, labels)
    alone = [rj.manova(Y[0], GROUPS), rj.manova(Y[2, :, :2], GROUPS), rj.manova(Y[4], GROUPS % 2)]
    assert_allclose(result.pvalue[[0, 2, 4]], [test.pvalue for test in alone])
    assert np.isnan([result.pvalue[[1, 3]], result.wilks[[1, 3]]]).all()
    assert "2 with bad input" in result.summary()
    assert rj.manova(Y[:0], GROUPS).pvalue.shape == (0,)
    assert jax.tree.structure(result[0]) == jax.tree.structure(alone[0])


Y = np.random.default_rng(1).standard_normal((12, 3))
LABELS = GROUPS[:12] % 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rj.manova(Y[:5], LABELS[:5]), "Too few rows.* 2 degrees.* need 3"),
        (lambda: rj.manova(Y, Y[:, 0]), "regression_test"),
        (lambda: rj.manova(Y, [1] * 12), "only one label"),
        (lambda: rj.manova(Y * 0 + 0.1, LABELS), "constant"),
        (lambda: rj.manova(Y, LABELS[1:]), "same rows"),
        (lambda: rj.manova(Y, np.c_[LABELS, LABELS]), "data frame or a dict"),
        (lambda: rj.manova(Y, [*"ababababab", None, "a"]), "no label in row 10"),
        (lambda: rj.manova(Y, pd.Series([*LABELS[1:], None], dtype="Int64")), "no label in row 11"),
        (
            lambda: rj.manova(pd.DataFrame(Y, columns=list("xyz")).shift(), LABELS),
            r"\[0, 'x'\] is nan",
        ),
        (lambda: rj.manova(pd.DataFrame(Y), pd.Series(LABELS)[::-1]), "different orders"),
        (lambda: rj.manova(Y, {"a": LABELS, "b": np.arange(12) // 3}), "interactions=False"),
        (lambda: rj.manova(Y, {"a": LABELS, "b": LABELS}), "No term"),
        (lambda: rj.manova(Y, [pd.NA, *LABELS[1:]]), "no label in row 0"),
        (lambda: rj.manova(Y[:1], [0]), "two rows"),
        (lambda: rj.regression_test(Y, Y[:, :2], [0, 1, 0]), "none for the intercept"),
        (lambda: rj.regression_test(Y, np.eye(3)[LABELS], [1, 0, 0]), "cannot be estimated"),
        (lambda: rj.regression_test(Y, np.ones(12)), "nothing to test"),
        (lambda: rj.regression_test(Y, np.eye(12)[:, :9]), "Too few rows"),
        (lambda: rj.regression_test(Y, pd.DataFrame({"a": LABELS}), ["b"]), "no column named 'b'"),
    ],
)
def test_bad_input_is_refused_by_name(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
