"""What `torch.compile` is told. Importing this loads PyTorch's compiler, which takes seconds."""

from typing import Any

import torch

from rmtjax.torch.wrapping import runners


@torch.compiler.disable
def _untraced(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return runners[name](*args, **kwargs)


@torch.compiler.allow_in_graph
def in_graph(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """The compiler cannot read JAX's Python, but it can record the operator that a call ends in.

    Where it cannot record the arguments or the result, it leaves the call out of the graph.
    """
    return _untraced(name, *args, **kwargs)
