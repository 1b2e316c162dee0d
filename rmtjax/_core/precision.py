"""How finely data were stored, which sets what is rounding error in them."""

import jax.numpy as jnp
import numpy as np

from rmtjax._core.arrays import Array, working_dtype


def stored_precision(*arrays: Array) -> float:
    """The machine epsilon of the coarsest of these arrays, or of the arithmetic on them.

    Anything below single precision counts as single: its rounding is as large as real noise.
    """
    dtypes = [working_dtype(*arrays), *(array.dtype for array in arrays)]
    coarse = any(jnp.issubdtype(d, jnp.inexact) and jnp.finfo(d).bits < 64 for d in dtypes)
    return float(np.finfo(np.float32 if coarse else np.float64).eps)
