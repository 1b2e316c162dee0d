import jax
import numpy as np

import rmtjax as rj


def test_a_new_process_needs_no_compiler(python):
    jax.jit(rj.eigvalsh)(np.eye(2))
    output = python(
        """
        import sys
        import jax, numpy as np
        import rmtjax as rj

        jax.config.update("jax_enable_x64", True)
        print("llvmlite" in sys.modules, rj.eigvalsh(np.eye(2)), jax.jit(rj.eigvalsh)(np.eye(2)))
        print("numba" in sys.modules)
        """
    )
    assert output == "False [1. 1.] [1. 1.]\nFalse"


def test_a_plain_processor_with_nowhere_to_write(python, tmp_path):
    """Registers of 16 bytes, as on ARM, and no fused multiply-add."""
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file" / "cache")
    output = python(
        """
        import numpy as np
        import rmtjax as rj
        from rmtjax.linalg.families import errors, families
        from rmtjax.linalg.cpu.machine import register_bytes

        stack = np.stack(list(families(19, "float64").values()))
        found = [*errors(stack, *rj.eigh(stack)).values()]
        for matrix in families(37, "complex64").values():
            found += errors(matrix[None], *rj.eigh(matrix[None])).values()
        data = np.random.default_rng(0).standard_normal((150, 11))
        print(register_bytes(), np.concatenate(found).max() < 5)
        print(abs(rj.covariance(data) - np.cov(data.T)).max() < 1e-14)
        """,
        NUMBA_CPU_NAME="generic",
        RMTJAX_CACHE_DIR=nowhere,
        NUMBA_CACHE_DIR=nowhere,
    )
    assert output == "16 True\nTrue"
