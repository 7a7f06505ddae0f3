"""Hands policies to BasicTerm_M, lifelib's monthly projection of a term insurance, as its model points."""

from importlib.resources import files

import modelx
import pandas as pd

PROJECTION = modelx.read_model(str(files("lifelib") / "libraries/basiclife/BasicTerm_M")).Projection


def price(policies):
    PROJECTION.model_point_table = policies.assign(sex="M", policy_count=1).rename_axis("point_id")
    return pd.DataFrame({"premium": PROJECTION.premium_pp()})
