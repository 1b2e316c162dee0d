"""A paragraph on what was done, for the methods section of a paper."""

from importlib import metadata

import numpy as np

from rmtjax.inference.result import SpikeFit, Status
from rmtjax.inference.summary import MOST_INTERVALS
from rmtjax.inference.wording import percent, plural, size, whitening_steps
from rmtjax.report.analysis import Analysis

ROTATIONS = {"varimax": "varimax", "oblimin": "direct oblimin (delta = 0)"}


def methods(analysis: Analysis) -> str:
    fit = analysis.fit
    return " ".join([*_data(analysis), *_noise(fit), *_rank(fit), *_components(analysis)])


def _data(analysis: Analysis) -> list[str]:
    fit, noise, sentences = analysis.fit, analysis.fit.noise, []
    if fit.components is None:
        which = "largest eigenvalues and the trace" if noise.missing else "eigenvalues"
        data = f"the {which} of a covariance matrix of {size(fit.spectrum.p)} variables"
    elif noise.row_use is None:
        data = f"the covariance or correlation matrix of {len(noise.column_use):,} variables"
    else:
        n, p = len(noise.row_use), len(noise.column_use)
        changes = f"the {analysis.table.changes} of " * bool(analysis.table.changes)
        data = f"{changes}{plural(p, 'variable')} in {plural(n, 'sample')}"
        if noise.missing:
            sentences.append(
                f"Missing values ({percent(noise.missing / n / p)}) were imputed from the "
                "components, and the estimates corrected for them."
            )
    sides = ("sample", noise.row_use), ("variable", noise.column_use)
    if aside := [plural(int(np.count_nonzero(u)), side) for side, u in sides if np.any(u)]:
        sentences.insert(0, f"We set aside {' and '.join(aside)} as empty, constant or duplicated.")
    model = (
        f"We analysed {data} with rmtjax {metadata.version('rmtjax')}, under the spiked "
        "covariance model (Johnstone, 2001), in which a few principal components stand above noise."
    )
    return [model, *sentences]


def _noise(fit: SpikeFit) -> list[str]:
    if fit.noise.against_bulk:
        return ["The noise was not white, so the observed bulk of eigenvalues served as its model."]
    if not fit.noise.whitened:
        known = "known" if np.isfinite(fit.noise.known_variance) else "common"
        return [f"The noise was taken as independent, with a {known} variance."]
    steps = "; ".join(whitening_steps(fit)) or "little changed"
    return [f"The data were whitened by a model of the noise fitted to the residuals: {steps}."]


def _rank(fit: SpikeFit) -> list[str]:
    rank, real = int(fit.rank), int((fit.pvalues < fit.alpha).sum())
    sizes = f"{size(fit.spectrum.p)} variables and {size(fit.spectrum.dof)} degrees of freedom"
    if fit.noise.effective_length:
        sizes += ", the larger being an effective number estimated from the spectrum's spread"
    sentences = [
        f"Eigenvalues were tested in turn against the Tracy-Widom law at alpha = {fit.alpha:g}, "
        f"for {sizes}."
    ]
    if fit.rank_given or real < rank:
        sentences.append(f"The number of components was set to {rank}, with {real} significant.")
    elif fit.status == Status.CAPPED:
        sentences.append(f"We kept the first {rank}, though more were significant.")
    elif rank:
        sentences.append(f"We kept the {plural(rank, 'significant component')}.")
    else:
        sentences.append("None was significant.")
    if fit.noise.no_bulk:
        sentences.append("The spectrum showed no edge between signal and noise.")
    return sentences


def _components(analysis: Analysis) -> list[str]:
    fit, halves, sentences = analysis.fit, analysis.stability, []
    if not fit.rank:
        return []
    if fit.variance_share is not None:
        sentences.append(
            f"The components explain {percent(fit.variance_share.sum())} of the variance, or "
            f"{percent(fit.standardized_variance_share.sum())} with standardised variables."
        )
    sentences.append(
        "Population eigenvalues were estimated with a correction for the upward bias of sample "
        f"eigenvalues{', with 95% profile-likelihood intervals' * int(fit.rank <= MOST_INTERVALS)}."
    )
    if analysis.components:
        turned = ROTATIONS.get(analysis.rotation or "")
        turned = f", and rotated by {turned} with Kaiser normalisation" if turned else ""
        sentences.append(f"Loadings were divided by each variable's standard deviation{turned}.")
    if halves:
        sentences.append(
            f"In {len(halves.ranks)} random splits of the samples into halves, the unrotated "
            f"components' mean squared cosines between halves were {halves.agreement.min():.2f} to "
            f"{halves.agreement.max():.2f}."
        )
        if not fit.rank_given:
            low, high = halves.ranks.min(), halves.ranks.max()
            sentences.append(f"The halves had {low} to {high} components.")
    return sentences
