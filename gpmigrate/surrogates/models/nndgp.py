"""`nndgp`: a deep GP on a neural network's features."""

from typing import TYPE_CHECKING

from pydantic import Field
from torch import Tensor

from gpmigrate.surrogates.networks.deep import DeepGP, DeepSettings
from gpmigrate.surrogates.networks.extractor import Extractor, ExtractorSettings
from gpmigrate.surrogates.networks.network import Split
from gpmigrate.surrogates.per_output import PerOutput

if TYPE_CHECKING:
    from optuna import Trial


class NNDGPSettings(DeepSettings, ExtractorSettings):
    lr: float = Field(default=0.01, gt=0)

    @classmethod
    def search(cls, trial: "Trial") -> None:
        super().search(trial)
        trial.suggest_int("features", 2, 20)


class ExtractedDeepGP(DeepGP):
    def __init__(self, settings: NNDGPSettings, inputs: int, rows: int) -> None:
        super().__init__(settings, inputs, rows, features=settings.features)
        self.extractor = Extractor(settings, inputs)

    def features(self, x: Tensor) -> Tensor:
        return self.extractor.forward(x)

    def start(self, split: Split) -> None:
        self.extractor.start(split)
        super().start(split)


class NNDGP(PerOutput):
    settings_type = NNDGPSettings
    regressor_type = ExtractedDeepGP
