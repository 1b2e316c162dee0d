"""The plots of a report, as PNG files."""

import io
from collections.abc import Callable

from matplotlib.axes import Axes

from rmtjax import plot
from rmtjax.plot.canvas import picture
from rmtjax.plot.components import MOST_VARIABLES
from rmtjax.plot.fits import suits_a_histogram
from rmtjax.report.analysis import Analysis


def png(draw: Callable[[Axes], object], rows: int = 0) -> bytes:
    file = io.BytesIO()
    with picture(file, "png", rows) as ax:
        draw(ax)
    return file.getvalue()


def pictures(analysis: Analysis) -> dict[str, bytes]:
    fit, rotation = analysis.fit, analysis.rotation
    files = {"scree.png": png(lambda ax: plot.scree(fit, ax))}
    if suits_a_histogram(fit):
        files["spectrum.png"] = png(lambda ax: plot.spectrum_fit(fit, ax))
    if analysis.components:
        rows = min(MOST_VARIABLES, len(analysis.table.columns))
        files["loadings.png"] = png(lambda ax: plot.loadings(fit, rotation, ax), rows)
    if analysis.components and fit.scores_by_component is not None:
        groups = analysis.grouping and analysis.grouping[1]
        files["scores.png"] = png(lambda ax: plot.scores(fit, groups, rotation=rotation, ax=ax))
    return files
