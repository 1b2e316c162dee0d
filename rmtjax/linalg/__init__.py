"""From data to covariance to eigenvalues."""
