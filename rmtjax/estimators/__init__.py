"""Estimators that use the fit, and have no tuning parameter."""
