"""Item response theory on arrays: the response function, the posterior grid and the estimators."""

from cat_engine.irt.estimators import ESTIMATORS, Estimate, Estimator, Scorer
from cat_engine.irt.grid import Grid, Prior
from cat_engine.irt.model import Parameters

__all__ = ["ESTIMATORS", "Estimate", "Estimator", "Grid", "Parameters", "Prior", "Scorer"]
