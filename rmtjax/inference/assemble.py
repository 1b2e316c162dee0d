"""From an analysis of the data to a `SpikeFit`, for a flat stack of members."""

import dataclasses

import numpy as np

from rmtjax._core.arrays import Array, is_jax
from rmtjax._core.either import first, matmul, may, namespace, reciprocal_or_zero, resized, squared
from rmtjax.inference.eigenvectors import overlaps
from rmtjax.inference.noise.analysis import Analysis, analyse
from rmtjax.inference.noise.eigenvalues import analyse_spectrum
from rmtjax.inference.noise.model import Prior
from rmtjax.inference.options import Given, Plan
from rmtjax.inference.rank import DOUBTFUL_SCORE, count_components, running_maximum
from rmtjax.inference.result import SpikeFit, Status, inverse_root
from rmtjax.inference.root_table import root_table
from rmtjax.inference.screening.screen import screen
from rmtjax.inference.shares import shares
from rmtjax.inference.spiked_model import Evidence
from rmtjax.inference.spikes import inversion, maximum_likelihood
from rmtjax.inference.tables import Table
from rmtjax.laws.tracy_widom import upper_tail
from rmtjax.linalg import Moments, Spectrum


def _prepared(table: Table, given: Given) -> tuple[Table, Prior, Array]:
    """The table, whitened by any known covariance; what else is known; and the whitener."""
    xp, (members, n, p), real = namespace(table), table.shape, np.finfo(table.dtype).dtype

    def spread(value: Array, default: float, *shape: int) -> Array:
        return xp.broadcast_to(
            xp.asarray(default if value is None else value, real), (members, *shape)
        )

    variances, whitener = given.variances, None
    if given.covariance is not None:
        variances = xp.trace(given.covariance).real / p
        whitener = inverse_root(_relative(table, given.covariance)).conj()
        table = matmul(table, whitener)
    weights = spread(None if given.weights is None else given.weights / given.weights.mean(), 1, n)
    return table, Prior(weights, spread(variances, 1, p), spread(given.dof, np.nan)), whitener


def _relative(table: Array, covariance: Array) -> Array:
    xp = namespace(table)
    return xp.asarray(covariance / (xp.trace(covariance).real / len(covariance)), table.dtype)


def fit_tables(table: Table, given: Given, plan: Plan) -> SpikeFit:
    return fit_and_analysis(table, given, plan)[0]


def fit_and_analysis(
    table: Table | Moments, given: Given, plan: Plan
) -> tuple[SpikeFit, Analysis, Table]:
    """The last is the table that was analysed: whitened by the noise's covariance, if known."""
    if isinstance(table, Moments):
        return _of_moments(table, given, plan)
    whitened, prior, whitener = _prepared(table, given)
    analysis = analyse(whitened, prior, plan.noise)
    screened = analysis.centred, analysis.screen
    if whitener is not None:
        xp, (members, _, p) = namespace(table), table.shape
        relative = _relative(table, given.covariance)
        colour = matmul(whitener, relative.conj())
        loadings = matmul(colour.T, analysis.loadings)
        noise = analysis.noise._replace(covariance=xp.broadcast_to(relative, (members, p, p)))
        mean = matmul(analysis.mean, colour)
        if plan.shares:
            screened = screen(table, prior.weights, center=plan.noise.center, thorough=False)
        analysis = analysis._replace(loadings=loadings, mean=mean, noise=noise)
    fit = _estimated(analysis, plan)
    if not plan.shares:
        return fit, analysis, whitened
    variances, *parts = shares(*screened, fit.scores_by_component.mT, prior, plan.noise)
    share, standardized = (resized(part, plan.size) + 0 * fit.spikes for part in parts)
    # Only the eigenvalues that the data's shape allows.
    values = fit.spectrum.eigenvalues[..., : table.shape[1] - plan.noise.center]
    leaves = values, fit.spectrum.dof, fit.spectrum.p
    fit = dataclasses.replace(
        fit,
        spectrum=Spectrum.tree_unflatten(plan.noise.beta, leaves),
        column_variance=variances,
        variance_share=share,
        standardized_variance_share=standardized,
    )
    return fit, analysis, whitened


def _of_moments(moments: Moments, given: Given, plan: Plan) -> tuple[SpikeFit, Analysis, Table]:
    """The fit of the covariance's root, less all that it says of those rows."""
    dof = moments.dof if given.dof is None else given.dof
    fit, analysis, table = fit_and_analysis(root_table(moments), given._replace(dof=dof), plan)
    of_rows = "row_scale", "row_partial_correlations", "row_use", "row_source"
    fit = dataclasses.replace(
        fit,
        mean=moments.mean,
        noise=fit.noise._replace(**dict.fromkeys(of_rows)),
        scores_by_component=None,
    )
    return fit, analysis, table


def fit_without_rows(data: Spectrum | Moments, given: Given, plan: Plan) -> SpikeFit:
    if isinstance(data, Spectrum):
        return _fit_spectra(data, given, plan)
    fit = fit_and_analysis(data, given, plan)[0]
    return dataclasses.replace(fit, components=resized(fit.components, plan.size, 1))


def _fit_spectra(spectrum: Spectrum, given: Given, plan: Plan) -> SpikeFit:
    xp, values = namespace(spectrum.eigenvalues), spectrum.eigenvalues
    dof, variance = (
        xp.full(len(values), default if value is None else value, values.dtype)
        for value, default in ((given.dof, spectrum.dof), (given.variances, np.nan))
    )
    analysis = analyse_spectrum(values, dof, spectrum.p, spectrum.trace, variance, plan.noise)
    return _estimated(analysis, plan)


def _estimated(analysis: Analysis, plan: Plan) -> SpikeFit:
    """NumPy's components and scores are only as many as the highest rank; JAX's are padded."""
    values, dof, p, noise = analysis.eigenvalues, analysis.dof, analysis.p, analysis.noise
    xp, size, options = namespace(values), plan.size, plan.noise
    tests = analysis.test_scores[:, : size + 1]
    if not is_jax(tests):  # the others can be neither significant nor asked for
        tests = tests[:, : (tests > DOUBTFUL_SCORE).sum(1).max(initial=options.least_vectors)]
    pvalues = upper_tail(tests, options.beta)
    count = count_components(pvalues, plan.alpha)
    rank = xp.minimum(count, size) if plan.rank is None else xp.full_like(count, plan.rank)
    sound = analysis.sound & (rank < (values > 0).sum(1)) & xp.isfinite(values.sum(1))
    good = sound & ~analysis.walks
    capped = (count > size) & (plan.rank is None)

    # A failed member is given a harmless spectrum, so that no loop waits on it.
    m = values.shape[1]
    harmless = xp.where(good[:, None], values, xp.arange(2 * m, m, -1, dtype=values.dtype))
    unit = harmless[:, 0]
    evidence = Evidence(
        harmless / unit[:, None],
        xp.where(good, dof, 2 * m),
        xp.where(good, p, 2 * m),
        rank if plan.rank is not None else rank * good,
        xp.where(good & options.known, xp.nan_to_num(noise.known_variance) / unit, xp.nan),
    )
    width = min(size, m - 1) if is_jax(values) else int(evidence.rank.max(initial=0))
    if plan.method == "inversion":
        spikes, variance, converged = *inversion(evidence, width), good
    else:
        spikes, variance, converged = maximum_likelihood(
            evidence, width, options.beta, plan.optimizer, same_rank=plan.rank is not None
        )
    excess = spikes / variance[:, None] - 1
    cosines = overlaps(excess, evidence.rank, evidence.dof, evidence.p)

    spoiled, active = xp.where(good, 1, xp.full_like(unit, xp.nan)), first(rank * good, size)
    variance = variance * unit * spoiled
    status = xp.where(converged, capped * Status.CAPPED, Status.NOT_CONVERGED)
    status = xp.where(good, status, xp.where(analysis.walks, Status.RANDOM_WALK, Status.BAD_INPUT))
    kept = size if is_jax(values) else width

    scores, loadings = analysis.scores, analysis.loadings
    if scores is not None:
        scores, loadings = _normalised(resized(scores, kept), resized(loadings, kept))

    def by_component(vectors: Array) -> Array:
        if vectors is None:
            return None
        return xp.where(active[:, :kept, None], vectors.mT, 0) * spoiled[:, None, None]

    values = xp.where(analysis.sound[:, None], values, xp.nan)
    excess, share = resized(excess, size), 1 + active * resized(noise.signal_share - 1, size)
    if may(share != 1):  # making up for gaps must keep the spikes in order
        ordered = -running_maximum(-excess / share)
        share = xp.where(active & (share != 1), excess * reciprocal_or_zero(ordered), 1)
    return SpikeFit(
        spectrum=Spectrum.tree_unflatten(options.beta, (values, dof, p)),
        rank=xp.where(good, rank, -1),
        spikes=variance[:, None] * (1 + excess / share),
        noise_variance=variance,
        pvalues=xp.where(active, resized(pvalues, size), 1) * spoiled[:, None],
        overlaps=resized(cosines, size) * spoiled[:, None],
        components=by_component(loadings),
        mean=analysis.mean,
        noise=noise._replace(signal_share=share),
        status=status.astype(np.int32),
        scores_by_component=by_component(scores),
        alpha=plan.alpha,
    )


def _normalised(scores: Array, loadings: Array) -> tuple[Array, Array]:
    """The same product, from unit loadings whose largest entry is positive."""
    xp = namespace(scores)
    largest = xp.take_along_axis(loadings, abs(loadings).argmax(1)[:, None], 1)
    loadings = loadings * reciprocal_or_zero(largest)
    length = xp.sqrt(xp.maximum(squared(loadings).sum(1, keepdims=True), 0.5))
    return scores * (largest * length), loadings / length
