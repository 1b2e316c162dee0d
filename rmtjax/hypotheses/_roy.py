"""Roy's test with its exact p-value, and the three classical statistics of the same roots."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from scipy import special

from rmtjax._core.arrays import Array, is_traced
from rmtjax._core.either import namespace
from rmtjax.hypotheses._result import Outcome, pvalue_text, static, table
from rmtjax.hypotheses._subspaces import odds
from rmtjax.laws.largest_jacobi_root import RoyRoot


class FTest(NamedTuple):
    statistic: Array
    f: Array
    dof1: Array
    dof2: Array
    pvalue: Array


class RoyTest(Outcome):
    """`statistic` is Roy's, the largest of `roots`, the eigenvalues of inv(E) H.

    `p` counts the independent responses, `dof1` and `dof2` are the degrees of freedom of H and E.
    With several factors, a last axis follows `terms`, and `result["name"]` picks one.
    """

    roots: Array
    p: Array
    dof1: Array
    dof2: Array
    columns: int = static(0)
    beta: int = static(1)
    terms: tuple[str, ...] = static(())
    untestable: tuple[str, ...] = static(())

    @property
    def wilks(self) -> Array:
        """det(E) / det(H + E)."""
        return (1 / (1 + self.roots)).prod(-1)

    @property
    def pillai(self) -> Array:
        """The trace of inv(H + E) H."""
        return -namespace(self.roots).expm1(-namespace(self.roots).log1p(self.roots)).sum(-1)

    @property
    def hotelling_lawley(self) -> Array:
        """The trace of inv(E) H."""
        return self.roots.sum(-1)

    def f_tests(self) -> dict[str, FTest]:
        """The F approximations that R prints for the other three statistics, in NumPy."""
        if self.beta == 2:
            raise ValueError("The F approximations are for real data. Roy's p-value is exact.")
        host = jax.tree.map(lambda array: np.asarray(array, float), self)
        p, q, e = host.p, host.dof1, host.dof2
        s, pillai, hotelling = np.minimum(p, q), host.pillai, host.hotelling_lawley
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where(p * q > 2, np.sqrt(((p * q) ** 2 - 4) / (p**2 + q**2 - 5)), 1)
            rao = np.expm1(np.log1p(host.roots).sum(-1) / t)
            rows = {
                "Wilks": (host.wilks, rao, (e - (p - q + 1) / 2) * t - p * q / 2 + 1),
                "Pillai": (pillai, pillai / (s - pillai), s * (e - p + s)),
                "Hotelling-Lawley": (hotelling, hotelling / s, s * (e - p - 1) + 2),
            }
            tests = {}
            for name, (value, ratio, dof2) in rows.items():
                f = ratio * dof2 / (p * q)
                tests[name] = FTest(value, f, p * q, dof2, special.fdtrc(p * q, dof2, f))
        return tests

    def __getitem__(self, index: Any) -> Self:
        """A term by its name, or some members of a stack."""
        if not isinstance(index, str):
            picked = super().__getitem__(index)
            return picked if np.ndim(picked.statistic) else picked._without_terms()
        if index not in self.terms:
            raise KeyError(f"{index!r} is not one of the tested terms, {self.terms}.")
        stack = (slice(None),) * (np.ndim(self.statistic) - 1)
        return super().__getitem__((*stack, self.terms.index(index)))._without_terms()

    def _without_terms(self) -> Self:
        return dataclasses.replace(self, terms=(), untestable=())

    def _is_stack(self) -> bool:
        return np.ndim(self.statistic) > bool(self.terms)

    def _lines(self) -> list[str]:
        if self.terms:
            lines = [line for term in self.terms for line in ("", term, *self[term]._lines())]
            aliased = [
                f"{term} is not tested: other terms account for it." for term in self.untestable
            ]
            return ["Type II tests", *lines, *aliased]
        tests = self.f_tests() if self.beta == 1 else {}
        rows = [
            ["", "statistic", "p-value", "approx. F", "dof"],
            ["Roy", self.statistic, pvalue_text(self.log_pvalue), "", ""],
            *(
                [
                    name,
                    test.statistic,
                    f"{test.pvalue:.3g}",
                    test.f,
                    f"{test.dof1:g}, {test.dof2:g}",
                ]
                for name, test in tests.items()
            ),
        ]
        sizes = f"p = {self.p}, dof1 = {self.dof1}, dof2 = {self.dof2}"
        lines = [*table(rows), f"Roy's p-value is from the law of the largest root ({sizes})."]
        return lines + left_out(self.columns - self.p)


def left_out(count: Array) -> list[str]:
    return [f"Left out as constant or collinear: {count} column(s)."] if count > 0 else []


def roy_log_pvalue(law: RoyRoot, root: Array, p: Array, dof1: Array, dof2: Array) -> Array:
    """At each member's own sizes, within those of `law`. NaN where they admit no test."""
    xp = namespace(root)
    sound = (p >= 1) & (dof1 >= 1) & (dof2 >= p)
    sizes = (xp.where(sound, size, 1).astype(root.dtype) for size in (p, dof1, dof2))
    return law.reduced(*sizes).logsf(xp.where(sound, root, np.nan))


def roy_fields(
    cosines: Array, p: Array, dof1: Array, dof2: Array, finite: Array, law: RoyRoot
) -> dict[str, Any]:
    """The fields of a `RoyTest`, from the eigenvalues of inv(H + E) H."""
    xp = namespace(cosines)
    p, dof1, dof2 = (xp.broadcast_to(size, cosines.shape[:-1]) + 0 for size in (p, dof1, dof2))
    sound = finite & (p >= 1) & (dof1 >= 1) & (dof2 >= p)
    roots = xp.where(sound[..., None], odds(cosines), np.nan)
    return {
        "statistic": roots[..., 0],
        "log_pvalue": roy_log_pvalue(law, roots[..., 0], p, dof1, dof2),
        "roots": roots,
        "p": p,
        "dof1": dof1,
        "dof2": dof2,
        "beta": law.beta,
    }


def raise_if_all(failed: Array, message: str, *values: Array) -> None:
    """A fault of every member is the caller's; one of some members leaves NaN in those."""
    if not is_traced(failed, values) and np.size(failed) and np.all(failed):
        raise ValueError(message.format(*(np.max(value) for value in values)))


def raise_if_too_few_rows(result: RoyTest, model: str, advice: str = "") -> None:
    raise_if_all(
        result.dof2 < result.p,
        f"Too few rows: the {model} leave {{}} degrees of freedom for error, and the responses "
        f"need {{}}. Use fewer responses or {model}{advice}.",
        result.dof2,
        result.p,
    )
