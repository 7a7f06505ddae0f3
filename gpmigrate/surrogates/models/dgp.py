"""`dgp`: the doubly stochastic deep GP of Salimbeni and Deisenroth (2017)."""

from gpmigrate.surrogates.networks.deep import DeepGP, DeepSettings
from gpmigrate.surrogates.per_output import PerOutput


class DGP(PerOutput):
    settings_type = DeepSettings
    regressor_type = DeepGP
