"""The plots of a report, as PNG files."""

import io
from collections.abc import Callable

from matplotlib.axes import Axes

from rmtjax import plot
from rmtjax.inference.summary import MOST_INTERVALS
from rmtjax.plot.canvas import picture
from rmtjax.plot.components import MOST_VARIABLES, draw_loadings, draw_scores
from rmtjax.plot.fits import suits_a_histogram
from rmtjax.report.analysis import Analysis


def png(draw: Callable[[Axes], object], rows: int = 0) -> bytes:
    file = io.BytesIO()
    with picture(file, "png", rows) as ax:
        draw(ax)
    return file.getvalue()


def pictures(analysis: Analysis) -> dict[str, bytes]:
    fit, rotation = analysis.fit, analysis.rotation
    ends = analysis.intervals if fit.rank <= MOST_INTERVALS else None
    files = {"scree.png": png(lambda ax: plot.scree(fit, ax, intervals=ends))}
    if suits_a_histogram(fit):
        files["spectrum.png"] = png(lambda ax: plot.spectrum_fit(fit, ax, intervals=ends))
    if not analysis.components:
        return files
    (loadings, scores, _), names = analysis.components, analysis.table.columns
    rows = min(MOST_VARIABLES, len(names))
    files["loadings.png"] = png(lambda ax: draw_loadings(loadings, names, rotation, ax), rows)
    if scores is not None:
        groups = analysis.grouping and analysis.grouping[1]
        files["scores.png"] = png(lambda ax: draw_scores(scores, groups, (0, 1), rotation, ax))
    return files
