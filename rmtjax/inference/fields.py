"""What a fit holds, apart from its methods, so that the modules behind those can name its type."""

from dataclasses import dataclass, field

from rmtjax._core.arrays import Array
from rmtjax._core.labels import Labels
from rmtjax.inference.noise.report import Noise
from rmtjax.linalg import Spectrum


@dataclass(frozen=True, eq=False, repr=False)
class FitFields:
    """The fields of `SpikeFit`, which describes them."""

    spectrum: Spectrum
    rank: Array
    spikes: Array
    noise_variance: Array
    pvalues: Array
    overlaps: Array
    components: Array
    mean: Array
    noise: Noise
    status: Array
    scores_by_component: Array
    alpha: float = field(metadata={"static": True})
    labels: Labels | None = field(default=None, metadata={"static": True})
    column_variance: Array = None
    variance_share: Array = None
    standardized_variance_share: Array = None
    rank_given: bool = field(default=False, metadata={"static": True})
