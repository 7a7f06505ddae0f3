"""`vdkl`: a sparse variational GP on a neural network's features (Bradshaw et al., 2017)."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field
from torch import Tensor

from gpmigrate.surrogates.networks.extractor import Extractor, ExtractorSettings
from gpmigrate.surrogates.networks.layers import THESIS_KERNELS
from gpmigrate.surrogates.networks.network import Split
from gpmigrate.surrogates.networks.sparse import SparseSettings, VariationalGP
from gpmigrate.surrogates.per_output import PerOutput

if TYPE_CHECKING:
    from optuna import Trial


class VDKLSettings(ExtractorSettings, SparseSettings):
    mean: Literal["constant", "linear"] = "linear"
    inducing: int = Field(default=64, ge=1, le=4_000)

    batch_sizes = (512, 1024, 2048)

    @classmethod
    def search_layer(cls, trial: "Trial") -> None:
        trial.suggest_int("features", 2, 20)
        trial.suggest_categorical("mean", ["constant", "linear"])
        trial.suggest_categorical("kernel", THESIS_KERNELS)
        trial.suggest_int("inducing", 50, 2_000, log=True)
        trial.suggest_categorical("inducing_start", ["random", "kmeans"])


class DeepKernel(VariationalGP):
    def __init__(self, settings: VDKLSettings, inputs: int, rows: int) -> None:
        super().__init__(settings, inputs, rows, features=settings.features)
        self.extractor = Extractor(settings, inputs)

    def latent(self, x: Tensor) -> Tensor:
        return self.extractor.forward(x)[None]

    def start(self, split: Split) -> None:
        self.extractor.start(split)
        super().start(split)


class VDKL(PerOutput):
    settings_type = VDKLSettings
    regressor_type = DeepKernel
