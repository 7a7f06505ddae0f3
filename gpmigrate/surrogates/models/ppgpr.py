"""`ppgpr`: the parametric predictive GP regressor of Jankowiak, Pleiss and Gardner (2020)."""

from gpmigrate.surrogates.networks.predictive import PredictiveGP, PredictiveSettings
from gpmigrate.surrogates.per_output import PerOutput


class PPGPR(PerOutput):
    settings_type = PredictiveSettings
    regressor_type = PredictiveGP
