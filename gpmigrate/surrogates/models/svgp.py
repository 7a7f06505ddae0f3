"""`svgp`: the sparse variational GP of Hensman, Fusi and Lawrence (2013)."""

from gpmigrate.surrogates.networks.sparse import SparseSettings, VariationalGP
from gpmigrate.surrogates.per_output import PerOutput


class SVGP(PerOutput):
    settings_type = SparseSettings
    regressor_type = VariationalGP
