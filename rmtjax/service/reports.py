"""POST /v1/report."""

import base64
import io
import zipfile
from typing import Any, Literal

from pydantic import Field

from rmtjax.io import Table
from rmtjax.report.folder import report_files
from rmtjax.report.job import analyse
from rmtjax.service.exchange import Exchange
from rmtjax.service.files import FILES, read_file
from rmtjax.service.fits import ModelOptions, admit_fit

PICTURES, FITS_OF_STABILITY = 4, 22


class ReportOptions(ModelOptions):
    title: str = Field("the data", max_length=300, description="What the report calls the file.")
    rotation: Literal["varimax", "oblimin"] | None = None
    groups: str | None = Field(None, description="The column to mark the scores by.")
    stability: bool = Field(False, description="Also fit random halves of the rows.")


async def report(exchange: Exchange) -> dict[str, Any]:
    """The files of `rmtjax fit --out` for a file, by name and as one zip archive, in base64."""
    content, options = await exchange.read(None, ReportOptions, FILES)
    table = await read_file(exchange, content, options)
    lane = admit_fit(
        exchange, table, options, PICTURES, FITS_OF_STABILITY if options.stability else 1
    )
    return await exchange.unless_left(exchange.scheduler.run(lane, _files, table, options))


def _files(table: Table, options: ReportOptions) -> dict[str, Any]:
    analysis = analyse(table, **options.choices(set()))
    files, packed = report_files(analysis), io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return {
        "finding": analysis.summary.title,
        "files": {name: base64.b64encode(content).decode() for name, content in files.items()},
        "zip": base64.b64encode(packed.getvalue()).decode(),
    }
