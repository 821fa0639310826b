"""Item parameters from answers, by marginal maximum likelihood.

From the top down: `sections` calibrates a bank, `battery` fits its sections jointly, and `fitting`
fits one. That takes a `search` of the `likelihood`, which is made of the `sample` and the `priors`.
`estimates` holds what it finds. `learning` learns the priors, `drift` tests the anchors, and
`records` reads and writes the items. `categories` settles which scores an item has, and `notes`
words what was decided. `diagnostics` checks a fit, on the `answer_tables`. The models' form is in
`irt/models/item_types.py` and `coordinates.py`.
"""

from cat_engine.calibration.estimates import Fit, Status
from cat_engine.calibration.fitting import MIN_ANSWERS, fit
from cat_engine.calibration.priors import Known
from cat_engine.irt.models.coordinates import MODELS, NO_PRIORS, Model, Priors

__all__ = ["MIN_ANSWERS", "MODELS", "NO_PRIORS", "Fit", "Known", "Model", "Priors", "Status", "fit"]
