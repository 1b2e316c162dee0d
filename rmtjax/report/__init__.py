"""A fit as files to keep: a report, scores and loadings as CSV, plots, and the fit itself."""

from rmtjax.report.folder import save_report as save_report
