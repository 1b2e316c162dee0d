"""Rows and columns of numbers that are plainly not like the rest, such as a gene's position."""

import numpy as np

UNLIKE = "unlike the rest"
SAMPLED_CELLS, FEWEST_SAMPLED_ROWS = 2**17, 100
FEWEST_ROWS, FEWEST_COLUMNS, FEWEST_ALIKE = 10, 6, 4
# Notes and totals stand among so many first and last rows. Others are the fit's to judge.
OUTER_ROWS = 6
# The least differences that count: in log size, and in correlation with a typical sample.
SIZE_GAP, AGREEMENT_GAP = np.log(4), 0.4


@np.errstate(invalid="ignore")
def is_unlike_row(row: np.ndarray, others: np.ndarray) -> bool:
    """Is it whole numbers above fractions, or far out of nearly every column's range?"""
    known = ~np.isnan(row)
    if known.sum() < FEWEST_COLUMNS or len(others) < 2:
        return False
    if not (row[known] % 1).any() and np.ptp(row[known]) > 0:
        near = others[:FEWEST_ROWS, known]
        if (near[np.isfinite(near)] % 1 > 0).sum() > 0.9 * np.isfinite(near).sum():
            return True
    if len(others) < FEWEST_ROWS:
        return False
    return all(_is_far(row, part) for part in (others[:FEWEST_ROWS], others))  # a glance first


def _is_far(row: np.ndarray, others: np.ndarray) -> bool:
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    far = np.fmax(row - high, low - row) > 2 * (high - low)
    return bool(far.sum() > 0.75 * np.count_nonzero(~np.isnan(row)))


def unlike_rows(values: np.ndarray) -> np.ndarray:
    """The indices of those among the first and last rows."""
    n = len(values)
    count = min(OUTER_ROWS, (n - FEWEST_ROWS) // 2)
    rows, rest = [*range(count), *range(n - count, n)], values[count : n - count]
    # Rows that pass join the rest, so that a table sorted by size keeps its largest.
    while (unlike := [row for row in rows if is_unlike_row(values[row], rest)]) not in ([], rows):
        rows, rest = unlike, np.delete(values, unlike, 0)
    return np.array(unlike, int)


@np.errstate(all="ignore")
def unlike_columns(values: np.ndarray, are_samples: bool) -> np.ndarray:
    """A mask. Variables may well differ, so one is unlike only far above others that are alike.

    Samples share a scale and a profile, so one that lacks either is something else.
    """
    n, p = values.shape
    if n < FEWEST_ROWS or p <= FEWEST_ALIKE:
        return np.zeros(p, bool)
    sample = values[:: max(1, n // max(FEWEST_SAMPLED_ROWS, SAMPLED_CELLS // p))]
    ordered, last = np.sort(sample, 0), (~np.isnan(sample)).sum(0) - 1
    places = np.rint(np.outer([0.02, 0.25, 0.5, 0.75, 0.98], last)).astype(int)
    low, lower, middle, upper, high = np.take_along_axis(ordered, places, 0)
    size = np.log(np.maximum(-low, high))
    if not are_samples:
        apart = _apart(size, SIZE_GAP)
        beyond = np.log(np.maximum(lower, -upper) / 2) > np.fmax.reduce(size[~apart])
        return apart & beyond & (4 * apart.sum() <= p)
    sides = np.nan_to_num(np.sign(sample - middle))
    sides -= sides.mean(0)
    typical = sides.mean(1)
    agreement = typical @ sides / np.linalg.norm(sides, axis=0) / np.linalg.norm(typical)
    unlike = _apart(1.0 - (sample % 1 > 0).any(0), 0.5)
    unlike |= _apart(-agreement, AGREEMENT_GAP + 3 / np.sqrt(len(sample)))
    for feature in size, np.log(high - low):
        unlike |= _apart(feature, SIZE_GAP) | _apart(-feature, SIZE_GAP)
    if unlike.any():  # they may have hidden a milder one
        unlike[~unlike] = unlike_columns(sample[:, ~unlike], True)
    return unlike


def _apart(feature: np.ndarray, gap: float) -> np.ndarray:
    """The few that exceed the median by `gap` and twice what any of the others does."""
    excess = np.nan_to_num(feature - np.median(np.nan_to_num(feature)))
    top = -np.sort(-excess)[: (len(excess) + 1) // 2]
    cuts = np.flatnonzero(top[:-1] > gap + 2 * np.maximum(top[1:], np.median(abs(excess))))
    return excess >= top[cuts[-1]] if len(cuts) else np.zeros(len(excess), bool)
