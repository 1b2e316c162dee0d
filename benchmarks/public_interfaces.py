"""For `benchmarks.public`: the calls that `jit` does not apply to."""

import contextlib
import functools
import importlib
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import rmtjax as rj


def module(name):
    """Imported inside the call, so that a first call pays for it."""
    return importlib.import_module(f"rmtjax.{name}")


def interfaces(n, p, values, draws):
    """A method's first call includes the fit that it needs."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 3)) @ rng.standard_normal((3, p))
    frame = pd.DataFrame(X).add_prefix("x")
    fit = functools.cache(lambda: rj.fit_spikes(frame))
    folder = functools.cache(lambda: Path(tempfile.mkdtemp()))
    text = functools.cache(lambda: frame.round(4).to_csv(index=False).encode())

    def command(*options):
        (file := folder() / "table.csv").write_bytes(text())
        with contextlib.redirect_stdout(io.StringIO()):
            assert module("cli").main(["fit", str(file), *options]) == 0

    def stored():
        fit().save(folder() / "fit.npz")
        return rj.load(folder() / "fit.npz")

    def plotted(name):
        return module("report.pictures").png(lambda ax: getattr(module("plot"), name)(fit(), ax=ax))

    def pipeline(name):
        return getattr(module("sklearn"), name)().fit(frame).transform(frame)

    def with_gradient(name):
        tensor = importlib.import_module("torch").tensor(X.T @ X / n, requires_grad=True)
        result = getattr(module("torch"), name)(tensor)
        sum(part.sum() for part in (result if isinstance(result, tuple) else [result])).backward()

    calls = {
        "sample_size": lambda: rj.sample_size(1.5, p),
        "stability": lambda: rj.stability(X),
        "fit_layers": lambda: rj.fit_layers({"weight": X}),
        "fit_spikes(frame)": lambda: rj.fit_spikes(frame),
        "SpikeFit.summary": lambda: fit().summary(),
        "SpikeFit.confidence_interval": lambda: fit().confidence_interval(),
        "SpikeFit.transform": lambda: fit().transform(frame),
        "SpikeFit.loadings": lambda: fit().loadings("oblimin"),
        "SpikeFit.save": stored,
        "io.read_table": lambda: module("io").read_table(io.BytesIO(text())),
        "report.save_report": lambda: module("report").save_report(fit(), folder()),
        "rmtjax fit": command,
        "rmtjax fit --out": lambda: command("--out", str(folder() / "report")),
    }
    plots = "scree spectrum_fit loadings scores variance_explained likelihood_profile"
    for prefix, function, names in [
        ("plot", plotted, plots),
        ("sklearn", pipeline, "SpikedPCA SparseSpikedPCA ShrunkCovariance"),
        ("torch", with_gradient, "eigvalsh eigh svd svdvals inverse_root"),
    ]:
        calls |= {f"{prefix}.{name}": functools.partial(function, name) for name in names.split()}
    return {name: (call,) for name, call in calls.items()}
