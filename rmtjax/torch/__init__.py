"""Tensors in and tensors out, with autograd. Needs the `torch` extra."""

try:
    from rmtjax.torch.linalg import eigh as eigh
    from rmtjax.torch.linalg import eigvalsh as eigvalsh
    from rmtjax.torch.linalg import inverse_root as inverse_root
    from rmtjax.torch.linalg import svd as svd
    from rmtjax.torch.linalg import svdvals as svdvals
    from rmtjax.torch.wrapping import wrap as wrap
except ModuleNotFoundError as error:
    error.add_note("rmtjax.torch needs PyTorch: install rmtjax with its `torch` extra.")
    raise
