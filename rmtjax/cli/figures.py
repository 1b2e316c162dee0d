"""Pictures saved to files. Matplotlib is loaded only when one is asked for."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rmtjax._core.drafts import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMATS = (".png", ".svg", ".pdf", ".jpg")


@contextlib.contextmanager
def figure_file(path: Path) -> Iterator["Axes"]:
    """Axes to draw on, saved on leaving."""
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"--plot must end in one of {', '.join(FORMATS)}; {path.name} does not.")
    from rmtjax.plot.canvas import picture

    with replacing(path) as file, picture(file, path.suffix.lower()[1:]) as ax:
        yield ax
