"""A fit in an .npz file: an array for each field, a JSON manifest, and no pickle."""

import dataclasses
import importlib.util
import json
import zipfile
import zlib
from typing import IO, Any

import numpy as np

from rmtjax._core.arrays import is_traced
from rmtjax._core.labels import Labels
from rmtjax.inference.fields import FitFields
from rmtjax.inference.noise.report import Noise
from rmtjax.linalg import Spectrum

# Raise it when a field is added or changes its meaning, and go on reading the earlier versions.
VERSION = 1
FORMAT = "rmtjax.SpikeFit"
SPECTRUM = "eigenvalues", "dof", "p"
SIDES = "rows", "columns"
LIBRARIES = "pandas", "polars", "pyarrow", "xarray"
DAMAGE = (
    ValueError,
    TypeError,
    KeyError,
    EOFError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
)


def write_fit(fit: FitFields, file: IO[bytes]) -> None:
    if is_traced(fit):
        raise ValueError("Saving needs values. Return the fit from the traced function.")
    fields = {field.name: getattr(fit, field.name) for field in dataclasses.fields(fit)}
    spectrum, noise, labels = map(fields.pop, ("spectrum", "noise", "labels"))
    fields |= {f"spectrum.{name}": getattr(spectrum, name) for name in SPECTRUM}
    fields |= {f"noise.{name}": value for name, value in noise._asdict().items()}
    manifest = {"format": FORMAT, "version": VERSION, "beta": spectrum.beta}
    if labels:
        manifest["labels"] = {"library": labels.library, "dims": list(map(str, labels.dims))}
        for side in SIDES:
            fields |= _label_arrays(getattr(labels, side), f"labels.{side}")
    arrays: dict[str, Any] = {name: np.asarray(a) for name, a in fields.items() if a is not None}
    manifest["arrays"] = list(arrays)
    manifest["absent"] = [name for name in fields if name not in arrays]
    np.savez(file, manifest=json.dumps(manifest), **arrays)


def read_fields(file: IO[bytes]) -> dict[str, Any]:
    """The arguments of `SpikeFit`."""
    try:
        with np.lib.npyio.NpzFile(file) as archive:
            manifest = json.loads(archive["manifest"].item()) if "manifest" in archive else {}
            if (is_fit := manifest.get("format") == FORMAT) and manifest["version"] <= VERSION:
                arrays = {name: archive[name][()] for name in manifest["arrays"]}
                return _fields(dict.fromkeys(manifest["absent"]) | arrays, manifest)
    except (*DAMAGE, OSError, RuntimeError, AttributeError, MemoryError) as error:
        raise ValueError(f"The file is damaged, or is no saved fit ({error}).") from error
    if not is_fit:
        raise ValueError("The file holds arrays, but no saved fit. Read it with numpy.load.")
    raise ValueError(
        f"The fit was saved in format {manifest['version']}, by a later rmtjax. This one reads "
        f"formats up to {VERSION}: upgrade it."
    )


def _fields(arrays: dict[str, Any], manifest: dict[str, Any]) -> dict[str, Any]:
    def under(group: str) -> dict[str, Any]:
        parts = (name.rpartition(".") for name in arrays)
        return {last: arrays[first + dot + last] for first, dot, last in parts if first == group}

    spectrum = [under("spectrum")[name] for name in SPECTRUM]
    labels = None
    if described := manifest.get("labels"):
        library = described["library"] if described["library"] in LIBRARIES else "pandas"
        rows, columns = (_labels(arrays, f"labels.{side}") for side in SIDES)
        labels = Labels(rows, columns, library, tuple(described["dims"]))
    return under("") | {
        "spectrum": Spectrum.tree_unflatten(manifest["beta"], spectrum),
        "noise": Noise(**under("noise")),
        "alpha": float(arrays["alpha"]),
        "rank_given": bool(arrays["rank_given"]),
        "labels": labels,
    }


def _label_arrays(names: Any, key: str) -> dict[str, np.ndarray]:
    """The names as text, and a pandas index also in Arrow's format, which keeps its types."""
    if names is None:
        return {}
    arrays = {key: np.array([str(name) for name in names], str)}
    if hasattr(names, "to_frame"):
        import pyarrow as pa

        try:
            stream = pa.ipc.serialize_pandas(names.to_frame().iloc[:, :0].set_axis([], axis=1))
        except pa.ArrowException:  # labels of mixed types
            return arrays
        arrays[f"{key}.arrow"] = np.frombuffer(stream, np.uint8)
    return arrays


def _labels(arrays: dict[str, Any], key: str) -> Any:
    if f"{key}.arrow" in arrays and importlib.util.find_spec("pandas"):
        import pyarrow as pa

        return pa.ipc.deserialize_pandas(arrays[f"{key}.arrow"]).index
    return arrays[key].tolist() if key in arrays else None
