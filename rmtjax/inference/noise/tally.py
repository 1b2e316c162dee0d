"""What one round's eigenvalues say, before any vector is worked out."""

from typing import NamedTuple

from rmtjax._core.arrays import Array
from rmtjax._core.either import may, namespace
from rmtjax._core.members import select
from rmtjax.inference.noise import admission, checks, stages, update
from rmtjax.inference.noise.decompose import Gram, less_dependence, nominal_shape
from rmtjax.inference.noise.screen import Screen
from rmtjax.inference.noise.state import Options, Prior, Search, Stage
from rmtjax.inference.rank import count_components

MANY_COMPONENTS = 8


class Tally(NamedTuple):
    count: Array  # of significant components
    steady: Array
    falling: Array  # filling in is still lowering the noise fast
    exact: Array  # the data have no noise
    hopeless: Array  # the noise is plainly not white


def counted(
    state: Search, found: Gram, screen: Screen, prior: Prior, options: Options
) -> tuple[Search, Tally]:
    """The state with this round's eigenvalues, their tests, and the components let in."""
    xp, rounds = namespace(prior.dof), state.rounds + 1
    white, scaling = state.stage == Stage.WHITE, state.stage == Stage.SCALES
    nominal = nominal_shape(screen, options.center, prior.dof)
    values, shape, exact = less_dependence(found.values, nominal, lenient=options.auto)
    falling = white & False
    if may(screen.missing > 0):
        gappy, few = screen.missing > 0, xp.minimum(nominal.dof, nominal.p)
        falling = gappy & ((rounds == 1) | admission.is_falling(values, state, screen))
        levelled, filled = admission.without_filling_error(found.values, few, state, screen)
        values, shape = select(filled, (levelled, nominal), (values, shape))
        exact = xp.where(gappy, filled, exact)
    # NumPy does not solve for them while scaling, and JAX must not come to other conclusions.
    values, shape = select(scaling, (0 * values, nominal), (values, shape))
    exact &= ~scaling
    count, pvalues = 0 * rounds, state.pvalues
    if may(~scaling):
        edge = xp.where(white, 1, update.lowest_edge(shape, options.beta))
        pvalues = admission.pvalues(values, shape, edge, white, state.model.is_smooth, options)
        count = count_components(pvalues, options.alpha) * ~scaling

    most = stages.most_rounds(state, screen)
    outright = (white & (screen.missing == 0)) | exact | (~scaling & (rounds >= most))
    admitted, steady = count, outright
    if may(~outright):
        reach = admission.within_reach(values, shape, state, screen)
        admitted = xp.where(outright, count, xp.minimum(count, reach))
        steady = outright | admission.is_steady(values, shape, count, admitted, state, screen)
    hopeless = white & (admitted > MANY_COMPONENTS) & ~exact & options.auto
    if options.auto and may(hopeless):
        # Seen from the eigenvalues alone, this spares working out many long vectors.
        spread = checks.spread_excess(values, count, shape, options.beta)[1]
        hopeless &= (spread > checks.OTHER_LIMIT) | checks.too_many(admitted, shape, options.rank)
    state = state._replace(
        rounds=rounds,
        done=steady,
        values=values,
        pvalues=pvalues,
        shape=shape,
        admitted=admitted * ~hopeless,
        earlier=state.admitted,
    )
    return state, Tally(count, steady, falling & ~steady, exact, hopeless)
