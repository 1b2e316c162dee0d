import io
import re

import numpy as np
import pandas as pd
import pytest

from rmtjax.io import Question, read_table
from rmtjax.io.codes import likely_codes


def test_missing_codes_match_by_value_or_by_word(tmp_path):
    table = read_table(io.BytesIO(b"a,b\n77.0,1\n2,lost\n5,4\n6,77\n"), missing=["77", "lost"])
    assert np.isnan(table.values).tolist() == [[1, 0], [0, 1], [0, 0], [0, 1]]
    np.save(tmp_path / "t.npy", np.float32([[-99.9, 1], [2, 3]]))
    assert np.isnan(read_table(tmp_path / "t.npy", missing=["-99.9"]).values[0, 0])


@pytest.mark.parametrize(
    ("code", "others", "dtype"),
    [
        (-9, [0, 1, 2, 3], "i1"),
        (-9999, [-12.5, 3, 20], "f8"),
        (-99.9, [-1.5, 2, np.nan], "f4"),
        (99, [1, 2, 3, 4, 5], "u1"),
        (9, [1, 2, 3, 4, 5], "u1"),
        (-32767, [-2000, 3000, 7], "i2"),
        (1e20, [-1.5, 2, 3], "f4"),
        (9.96921e36, [-1.5, 2, 3], "f4"),
        (-999.25, [279.5, 280, 282, 283], "f8"),
        (-1, [1, 2, 3, 4, 5], "i1"),
        (-1234.5, [-1.5, 2, 3], "f8"),
        (-1, [0] * 9 + [1] * 4 + [2], "i1"),
    ],
)
@pytest.mark.parametrize("name", ["t.npy", "t.csv"])
def test_a_likely_code_for_missing_is_never_guessed(tmp_path, rng, code, others, dtype, name):
    values = rng.choice([code, *others], (60, 20)).astype(dtype)
    np.save(tmp_path / "t.npy", values)
    np.savetxt(tmp_path / "t.csv", values, "%g", ",")
    with pytest.raises(Question, match=f"pass --missing {re.escape(str(code))}; .* --missing none"):
        read_table(tmp_path / name)
    as_real, as_code = (read_table(tmp_path / name, missing=[m]) for m in ("none", str(code)))
    np.testing.assert_allclose(as_real.values, values, 1e-6)
    np.testing.assert_allclose(
        as_code.values, np.where(values == values.dtype.type(code), np.nan, values)
    )


@pytest.mark.parametrize(
    "levels", [[-1, 0, 1], [-1, 0, 1, 2], [-9, -4, 5], [20, 60, 99], [0, 100], range(10)]
)
def test_a_value_among_its_like_is_no_code(tmp_path, rng, levels):
    np.save(tmp_path / "t.npy", values := rng.choice(levels, (60, 20)))
    np.testing.assert_array_equal(read_table(tmp_path / "t.npy").values, values)


@pytest.fixture
def survey(rng):
    """Reads ratings that have these codes, beside an income that reaches further."""

    def read(codes, **options):
        ratings = np.random.default_rng(0).choice([*[1, 2, 3, 4, 5] * 5, *codes], (80, 5))
        frame = pd.DataFrame(ratings).add_prefix("q").assign(income=np.linspace(0.5, 900, 80))
        content = frame.to_csv(index=False).encode()
        table = read_table(io.BytesIO(content), keep_unlike=True, **options)
        return table, np.isin(frame, codes)

    return read


@pytest.mark.parametrize("codes", [[98, 99], [77, 88, 99], [-999, -99], [-9, 999], [8, 9]])
def test_several_codes_get_one_question_whose_answer_settles_it(survey, codes):
    with pytest.raises(Question, match="stand apart") as asked:
        survey(codes)
    assert asked.value.answers[0].options == {"missing": list(map(str, codes))}
    table, coded = survey(codes, **asked.value.answers[0].options)
    np.testing.assert_array_equal(np.isnan(table.values), coded)


@pytest.mark.parametrize("typed", ["-99, 98", "98,-99", "-99;98", "-99,98"])
def test_one_option_may_list_several_codes(survey, typed):
    table, coded = survey([-99, 98], missing=[typed])
    np.testing.assert_array_equal(np.isnan(table.values), coded)


def test_naming_a_code_leaves_the_rest_checked(survey):
    with pytest.raises(Question, match=r"^98 stands apart"):
        survey([98, 99], missing=["99"])
    with pytest.raises(Question, match=r"No cell holds the missing code -9. -99 stands apart"):
        survey([-99], missing=["-9"])
    assert survey([], missing=["lost"])[0].notes == ["No cell holds the missing code lost."]
    assert np.nanmax(survey([98, 99], missing=["99", "none"])[0].values[:, :5]) == 98


def test_skewed_counts_have_no_codes(rng):
    counts = rng.negative_binomial(2, 1 / (1 + rng.lognormal(1, 2, 3000)), (40, 3000))
    np.save(file := io.BytesIO(), counts)
    np.testing.assert_array_equal(read_table(io.BytesIO(file.getvalue())).values, counts)


@pytest.mark.parametrize(("top", "codes"), [(6, [8, 9]), (7, [9]), (5, [-2, -1])])
def test_digits_beyond_a_gap_in_a_scale_are_suspect(rng, top, codes):
    ratings = rng.integers(1, top + 1, (100, 10))
    assert likely_codes(ratings) == []
    ratings.flat[rng.choice(1000, 30, replace=False)] = rng.choice(codes, 30)
    assert likely_codes(ratings) == codes


def test_small_counts_that_skip_a_value_have_no_codes(rng):
    assert not any(likely_codes(rng.poisson(rng.uniform(0.2, 3), (40, 8))) for _ in range(300))
