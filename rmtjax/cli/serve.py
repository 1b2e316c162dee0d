"""`rmtjax serve`."""

from typing import Annotated

import typer


def serve(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs RMTJAX_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
) -> None:
    """Serve eigenvalues, fits and simulations over HTTP."""
    try:
        from rmtjax.service import app
    except ModuleNotFoundError as error:
        raise ValueError(
            f"The service needs {error.name}. In the source folder, run: pip install '.[serve]'"
        ) from error
    app.serve(host, port, lambda url: print(f"Serving on {url}", flush=True))
