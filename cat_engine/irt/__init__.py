"""Item response theory on arrays: item models, the posterior grid and the estimators."""

from cat_engine.irt.estimators import ESTIMATORS, Estimate, Estimator, Scorer
from cat_engine.irt.grid import Grid, Prior
from cat_engine.irt.models.base import ItemModel
from cat_engine.irt.models.logistic import Parameters
from cat_engine.irt.models.mixed import joined
from cat_engine.irt.models.ordinal import Graded, PartialCredit
from cat_engine.irt.models.uncertainty import StepUncertainty, Uncertainty

__all__ = [
    "ESTIMATORS",
    "Estimate",
    "Estimator",
    "Graded",
    "Grid",
    "ItemModel",
    "Parameters",
    "PartialCredit",
    "Prior",
    "Scorer",
    "StepUncertainty",
    "Uncertainty",
    "joined",
]
