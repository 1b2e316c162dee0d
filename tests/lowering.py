"""What can be checked of a GPU or TPU program on a machine that has neither."""

import re

import jax


def assert_lowers_for_accelerators(function, *arguments):
    """It lowers for CUDA and TPU, with no host callback and with full-precision products.

    A TPU's compiler is not to be had, but is known to reject a bitcast of 64 bits.
    """
    traced = jax.jit(function).trace(*arguments)
    for platform in ("cuda", "tpu"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "callback" not in text
        assert platform != "tpu" or not re.search(r"bitcast_convert.*[fi]64>", text)
        for product in re.findall(r"stablehlo\.(?:dot_general|convolution).*", text):
            assert "HIGHEST" in product, product
