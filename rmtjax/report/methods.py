"""A paragraph on what was done, for the methods section of a paper."""

from importlib import metadata

import numpy as np

from rmtjax.inference.wording import plural, size, whitening_steps
from rmtjax.report.analysis import Analysis

ROTATIONS = {
    "varimax": "varimax with Kaiser normalisation",
    "oblimin": "direct oblimin (delta = 0) with Kaiser normalisation",
}


def methods(analysis: Analysis) -> str:
    fit, noise, rank = analysis.fit, analysis.fit.noise, int(analysis.fit.rank)
    if fit.components is None:
        data = f"the eigenvalues of a covariance matrix of {size(fit.spectrum.p)} variables"
    else:
        n, p = (np.count_nonzero(uses == 0) for uses in (noise.row_use, noise.column_use))
        data = f"{plural(int(n), 'sample')} of {plural(int(p), 'variable')}"
    sentences = [
        f"We analysed {data} with rmtjax {metadata.version('rmtjax')}, under the spiked "
        "covariance model (Johnstone, 2001), in which a few principal components stand above noise."
    ]
    if fit.components is not None and (aside := len(noise.row_use) - n + len(noise.column_use) - p):
        sentences.append(
            f"That is after setting aside {aside:,} of the rows and columns as empty, constant or "
            "copies of others."
        )
    if noise.missing:
        share = 100 * noise.missing / noise.row_use.size / noise.column_use.size
        sentences.append(f"Of the values, {share:.2g}% were missing; the fit used all the others.")
    if noise.whitened:
        steps = "; ".join(whitening_steps(fit)) or "little changed"
        sentences.append(f"The noise was whitened before the eigenvalues were computed: {steps}.")
    else:
        known = "known" if np.isfinite(noise.known_variance) else "common"
        sentences.append(f"The noise was taken as independent, with a {known} variance.")
    real = int((fit.pvalues[:rank] < fit.alpha).sum())
    sentences.append(
        f"Eigenvalues were tested in turn against the Tracy-Widom law at alpha = {fit.alpha:g}, "
        f"with {size(fit.spectrum.dof)} degrees of freedom."
    )
    if not rank:
        sentences.append("No component was retained.")
        return " ".join(sentences)
    significant = f", {real} of them significant" if real < rank else ""
    sentences.append(
        f"We retained {plural(rank, 'significant ' * (real == rank) + 'component')}{significant}."
    )
    sentences.append(
        "Population eigenvalues were estimated with a correction for the upward bias of sample "
        "eigenvalues, and are given with 95% profile-likelihood intervals."
    )
    if analysis.components:
        turned = f" and rotated by {ROTATIONS[analysis.rotation]}" if analysis.rotation else ""
        sentences.append(
            f"Loadings were standardised by each variable's standard deviation{turned}."
        )
    if halves := analysis.stability:
        sentences.append(
            f"In {len(halves.ranks)} random splits of the samples into halves, the unrotated "
            f"components' mean squared cosines between halves were {halves.agreement.min():.2f} to "
            f"{halves.agreement.max():.2f}."
        )
        if not halves.rank_given:
            sentences.append(
                f"The halves had {halves.ranks.min()} to {halves.ranks.max()} components."
            )
    return " ".join(sentences)
