"""From data to the spectrum of white noise plus components, whatever the noise was.

`screen` sets aside what carries no information. `search` then goes round: `whiten` the data by the
present model and its `filters`, `decompose` it, `tally` the eigenvalues, measure the `residual`,
and either accept the model by the `checks` or `update` it. Serial dependence starts from a `guess`,
and is given a longer `order` if it needs one. `analysis` puts the result in the data's units.
"""
