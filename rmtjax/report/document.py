"""The report: one HTML file that needs no other, and runs no script."""

import base64
import functools

import jinja2
import numpy as np

from rmtjax.plot.components import SALIENT, leading_variables
from rmtjax.report.analysis import Analysis
from rmtjax.report.methods import methods

MOST_VARIABLES, MOST_COMPONENTS = 100, 20


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("rmtjax", "report")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return environment.get_template("report.html")


def document(analysis: Analysis, pictures: dict[str, bytes]) -> bytes:
    parts, loadings = analysis.components, []
    if parts:
        values = parts.loadings[:, :MOST_COMPONENTS]
        values = abs(values) if np.iscomplexobj(values) else values
        shown = leading_variables(values, MOST_VARIABLES)
        loadings = [(analysis.table.columns[row], values[row]) for row in shown]
    page = _template().render(
        analysis=analysis,
        summary=analysis.summary,
        methods=methods(analysis),
        names=analysis.names[:MOST_COMPONENTS],
        loadings=loadings,
        correlations=parts
        and zip(analysis.names[:MOST_COMPONENTS], parts.correlations, strict=False),
        salient=SALIENT,
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
    )
    return page.encode(errors="replace")
