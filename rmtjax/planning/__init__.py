"""Power and sample size, before any data exists."""
