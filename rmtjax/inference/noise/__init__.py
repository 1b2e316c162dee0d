"""From data to the spectrum of white noise plus components, whatever the noise was.

`screen` sets aside what carries no information. `search` then goes round: `whiten` the data by
the present model, `decompose` it, measure the `residual`, and either accept the model by the
`checks` or `update` it.
"""
